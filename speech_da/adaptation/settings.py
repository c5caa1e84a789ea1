"""The recipe of an adaptation run: defaults for the model and the data given, under the user's own settings."""

import logging
import math
import re
from collections.abc import Sequence

from speech_da.adaptation.inputs import Given
from speech_da.config import Recipe, load_recipe
from speech_da.config.fields import POOLING_METHODS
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
_WEIGHTS = {"self_training": 1.0, "adversarial": 0.1, "reconstruction": 0.1}
# The adapters learn in standard deviations of their prior, which also does weight decay's job, and blending's.
_FOR_POOLING = (
    *("pooling.variances=[0.0015, 0.0005]", "adapt.adapter_rank=8", "adapt.blend=1", "trainer.clip_norm=0"),
    "optimizer={learning_rate: 0.05, objective_rate_factor: 0.1, weight_decay: 0}",
)
_VALIDATIONS = 4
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
    defaults = [f"objectives.{name}.weight={weight * (name in objectives)}" for name, weight in _WEIGHTS.items()]
    has_dev = any(u.text is not None for u in given.dev) or not (given.target or given.dev)
    defaults.append(f"selection.rule={'target-dev' if has_dev else 'label-free'}")
    if pretrained := "pretrained" in network.about:
        defaults += _for_heads(objectives, len(network.encoder.blocks()), bool(given.labelled))
        # A few minutes teach their own words at the cost of all others, which only transcripts could show.
        if not (given.labelled or has_dev) and seconds(given.target) < _LITTLE_AUDIO_SECONDS:
            defaults.append("adapt.blend=0.5")
    if pooling:
        defaults += [f"pooling.method={min(pooling)}", *_FOR_POOLING]
    name = "deepspeech" if not pretrained else "labelled" if given.target and given.labelled else "pretrained"
    recipe = load_recipe(f"adapt/{name}", [*defaults, *overrides])
    if pooling and recipe.adapt.weights != "all":
        raise InputError(f"--method {min(pooling)} trains its own adapters and nothing else. Leave adapt.weights out.")
    return recipe


def _for_heads(objectives: set[str], depth: int, labelled: bool) -> list[str]:
    """The top layers of a trained model hold little but characters, so DAuto's heads read lower ones."""
    if not objectives - {"self_training"}:
        return []
    settings = [f"objectives.reconstruction.layer={depth // 4}", f"objectives.adversarial.layer={depth // 2}"]
    anchored = labelled or "self_training" in objectives  # or nothing holds the target's transcripts in place
    return settings if anchored else [*settings, "optimizer.learning_rate=2e-5"]


def with_length(recipe: Recipe, audio_seconds: float, seconds_a_batch: float) -> Recipe:
    """Fills in the steps, unless the user set them: `adapt.minutes` of audio, or `adapt.max_passes` over it."""
    trainer = recipe.trainer
    heard = min(60 * recipe.adapt.minutes, recipe.adapt.max_passes * audio_seconds)
    steps = math.ceil(heard / seconds_a_batch / trainer.accumulate)
    if "max_steps" in trainer.model_fields_set:
        steps = trainer.max_steps
    every = math.ceil(steps / _VALIDATIONS)
    derived = {"max_steps": steps, "validate_every_steps": every, "checkpoint_every_steps": every}
    update = {key: value for key, value in derived.items() if key not in trainer.model_fields_set}
    return recipe.model_copy(update={"trainer": trainer.model_copy(update=update)})
