"""The recipe of an adaptation run: defaults for the model and the data given, under the user's own settings."""

import logging
import math
import re
from collections.abc import Sequence

from speech_da.adaptation.inputs import Given
from speech_da.config import Recipe, load_recipe
from speech_da.config.fields import POOLING_METHODS
from speech_da.config.loading import load_recipes
from speech_da.errors import InputError, nearest
from speech_da.manifest import seconds
from speech_da.models.build import Network

log = logging.getLogger(__name__)

_METHODS = {
    "self-training": {"self_training"},
    "dann": {"adversarial"},
    "dauto": {"adversarial", "reconstruction"},
    "fine-tuning": set(),
    **{method: {method} for method in POOLING_METHODS},
}
_OBJECTIVES = {"self_training", "adversarial", "reconstruction"}
_LITTLE_AUDIO_SECONDS = 600
# These describe a corpus or a new network. An adaptation run has its options and its model instead.
_FOR_TRAIN_ONLY = (
    *("task", "model.", "examples.", "classifier.", "compare."),
    *(f"pooling.{key}" for key in ("start", "minutes", "path", "rounds", "iterations", "learn_variances")),
    *("data.source", "data.target", "data.score_split", "data.untranscribed_speakers"),
)


def objectives_of(methods: Sequence[str]) -> set[str]:
    """Each of `methods` may join several with +. A pooling method stands for its prior."""
    objectives: set[str] = set()
    for name in (part for method in methods for part in re.split(r"[+,]", method)):
        spelled = name.strip().lower().replace("_", "-")
        if spelled not in _METHODS:
            raise InputError(
                f"--method {name}: unknown. Did you mean {nearest(spelled, _METHODS)}? "
                f"Join any of {', '.join(_METHODS)} with +."
            )
        objectives |= _METHODS[spelled]
    if len(pooling := sorted(objectives.intersection(POOLING_METHODS))) > 1:
        raise InputError(f"--method names both {pooling[0]} and {pooling[1]}. Choose one.")
    return objectives


def check_overrides(overrides: Sequence[str]) -> None:
    given, default = load_recipe("adapt/pretrained", overrides).flat(), load_recipe("adapt/pretrained").flat()
    for key in given:
        if key.startswith(_FOR_TRAIN_ONLY) and given[key] != default[key]:
            raise InputError(f"--set {key}: applies to `train` only. Leave it out.")
    if given["pooling.method"] != default["pooling.method"]:
        raise InputError(f"--set pooling.method: pass --method {given['pooling.method']} instead.")
    if given["selection.rule"] == "source-dev":
        raise InputError("--set selection.rule: `adapt` has label-free, target-dev and last. Choose one of those.")


def adaptation_recipe(network: Network, objectives: set[str], given: Given, overrides: Sequence[str]) -> Recipe:
    pooling, objectives = objectives.intersection(POOLING_METHODS), objectives.difference(POOLING_METHODS)
    if pooling and not given.labelled:
        raise InputError(f"--method {min(pooling)} learns each accent from its transcripts. Pass --labelled.")
    if pooling == {"separate"} and given.target and not any(u.accent for u in given.target):
        raise InputError("--method separate has no weights for audio without an accent. Give --target's rows one.")
    if "adversarial" in objectives and not given.source:
        log.warning("Without --source there is no second accent to tell apart, so reconstruction is used alone.")
        objectives = objectives - {"adversarial"} | {"reconstruction"}
    has_dev = any(u.text is not None for u in given.dev) or not (given.target or given.dev)
    pretrained, has_heads = bool(network.about.pretrained), bool(objectives - {"self_training"})
    name = "deepspeech" if not pretrained else "labelled" if given.target and given.labelled else "pretrained"
    own = [f"adapt/{layer}" for layer in getattr(network.encoder, "recipes", ())]
    asked = load_recipes(["adapt/objectives", *own], overrides)
    trains_adapters = asked.adapt.weights == "adapters"
    self_trains = "self_training" in objectives and bool(asked.objectives.self_training.weight)
    # A few minutes teach their own words at the cost of all others, which only transcripts could show.
    is_little = not (given.labelled or has_dev) and seconds(given.target) < _LITTLE_AUDIO_SECONDS
    applies = {
        "adapters": own and trains_adapters,
        "adapters-unlabelled": own and trains_adapters and not given.labelled,
        "rounds": "adapt/conformer" in own and self_trains,
        "heads-alone": pretrained and has_heads and not (given.labelled or "self_training" in objectives),
        "half-blend": pretrained and not trains_adapters and (is_little or not given.source),
        "pooling": pooling,
    }
    layers = ["adapt/objectives", *own, *(f"adapt/{layer}" for layer, used in applies.items() if used)]
    # What follows from the options and the model's depth. Nothing here is tuned.
    derived = [f"objectives.{name}.weight=0" for name in _OBJECTIVES - objectives]
    derived += [
        f"selection.rule={'target-dev' if has_dev else 'label-free'}",
        *(f"pooling.method={m}" for m in pooling),
    ]
    if pretrained and has_heads:  # the top layers of a trained model hold little but characters
        depth = len(network.encoder.blocks())
        derived += [f"objectives.reconstruction.layer={depth // 4}", f"objectives.adversarial.layer={depth // 2}"]
    recipe = load_recipes([f"adapt/{name}", *layers], [*derived, *overrides])
    if recipe.adapt.rounds and not recipe.objectives.self_training.weight:
        raise InputError("--rounds repeats self-training. Pass --target and that --method, or leave it out.")
    if pooling and recipe.adapt.weights != "all":
        raise InputError(f"--method {min(pooling)} trains its own adapters and nothing else. Leave adapt.weights out.")
    return recipe


def with_minutes(recipe: Recipe, minutes: float) -> Recipe:
    return recipe.model_copy(update={"adapt": recipe.adapt.model_copy(update={"minutes": minutes})})


def with_length(recipe: Recipe, audio_seconds: float, seconds_a_batch: float) -> Recipe:
    """Fills in the steps, unless the user set them: `adapt.minutes` of audio, or `adapt.max_passes` over it."""
    trainer = recipe.trainer
    heard = min(60 * recipe.adapt.minutes, recipe.adapt.max_passes * audio_seconds)
    steps = math.ceil(heard / seconds_a_batch / trainer.accumulate)
    if "max_steps" in trainer.model_fields_set:
        steps = trainer.max_steps
    every = math.ceil(steps / (recipe.adapt.rounds or recipe.adapt.validations))
    derived = {"max_steps": steps, "validate_every_steps": every, "checkpoint_every_steps": every}
    update = {key: value for key, value in derived.items() if key not in trainer.model_fields_set}
    return recipe.model_copy(update={"trainer": trainer.model_copy(update=update)})
