"""The recipe of an adaptation run: the one for its kind of model, under what its options imply and the user sets."""

import math
import re
from collections.abc import Sequence

from speech_da import checkpoint
from speech_da.adaptation.inputs import Given
from speech_da.adaptation.request import Request
from speech_da.config import Recipe, load_recipe
from speech_da.config.fields import POOLING_METHODS
from speech_da.config.loading import load_recipes
from speech_da.errors import InputError, nearest
from speech_da.manifest import seconds
from speech_da.models.build import Network
from speech_da.training.folder import RECIPE

_METHODS = {
    "self-training": {"self_training"},
    "dann": {"adversarial"},
    "dauto": {"adversarial", "reconstruction"},
    "reconstruction": {"reconstruction"},
    "fine-tuning": set(),
    **{method: {method} for method in POOLING_METHODS},
}
_MOST_MINUTES = 120  # that a run hears unasked, where there are transcripts for so long
_OBJECTIVES = {"self_training", "adversarial", "reconstruction"}
# These describe a corpus or a new network. An adaptation run has its options and its model instead.
_FOR_TRAIN_ONLY = (
    *("task", "model.", "examples.", "classifier.", "compare.", "objectives.self_training.half_life_steps"),
    *(f"pooling.{key}" for key in ("start", "minutes", "path", "rounds", "iterations", "learn_variances")),
    *("data.source", "data.target", "data.score_split", "data.untranscribed_speakers"),
)


def check_request(request: Request) -> None:
    """Refuses what can be seen to be wrong before any file is read."""
    _objectives_of(request.methods)
    if request.time_limit is not None and not 0 < request.time_limit < math.inf:
        raise InputError(f"--time-limit is {request.time_limit:g}. Give the minutes that the run may take, such as 90.")
    given, default = load_recipe("adapt/pretrained", request.overrides).flat(), load_recipe("adapt/pretrained").flat()
    for key in given:
        if key.startswith(_FOR_TRAIN_ONLY) and given[key] != default[key]:
            raise InputError(f"--set {key}: applies to `train` only. Leave it out.")
    if given["pooling.method"] != default["pooling.method"]:
        raise InputError(f"--set pooling.method: pass --method {given['pooling.method']} instead.")
    if given["selection.rule"] == "source-dev":
        raise InputError("--set selection.rule: `adapt` has label-free, target-dev and last. Choose one of those.")


def recipe_for(request: Request, given: Given, network: Network) -> Recipe:
    """A run that has taken steps goes on under its stored recipe, whatever the defaults have become."""
    objectives = _objectives_of(request.methods or [_usual_method(request, given)])
    pooling = objectives.intersection(POOLING_METHODS)
    implied = [f"objectives.{name}.weight=0" for name in _OBJECTIVES - objectives]
    implied += [f"pooling.method={next(iter(pooling), 'none')}"]
    if (request.out / checkpoint.LAST).exists():
        recipe = load_recipes([request.out / RECIPE], [*implied * bool(request.methods), *request.overrides])
        weights = load_recipe("adapt/pretrained", request.overrides).objectives
        asked = objectives - pooling if request.methods else ()
        if any(getattr(weights, n).weight and not getattr(recipe.objectives, n).weight for n in asked):
            raise InputError(f"{request.out} was started with another --method. Use that, or another --out.")
    else:
        kind = getattr(network.encoder, "recipes", None) or ["pretrained" if network.about.pretrained else "deepspeech"]
        names = [f"adapt/{name}" for name in (*kind, *["pooling"] * bool(pooling))]
        implied += _implied_by_data(given, objectives, network, names, request.overrides)
        recipe = network.sized_like(load_recipes(names, [*implied, *request.overrides]))
    _require_fitting(request, given, recipe)
    return recipe


def with_minutes(recipe: Recipe, minutes: float) -> Recipe:
    return recipe.model_copy(update={"adapt": recipe.adapt.model_copy(update={"minutes": minutes})})


def with_length(recipe: Recipe, audio_seconds: float, seconds_a_batch: float) -> Recipe:
    """Fills in the steps, unless they are set: `adapt.minutes` of audio, or `adapt.max_passes` over it."""
    trainer = recipe.trainer
    steps = math.ceil(seconds_heard(recipe, audio_seconds) / seconds_a_batch / trainer.accumulate)
    if "max_steps" in trainer.model_fields_set:
        steps = trainer.max_steps
    every = math.ceil(steps / checkpoint_count(recipe))
    derived = {"max_steps": steps, "validate_every_steps": every, "checkpoint_every_steps": every}
    update = {key: value for key, value in derived.items() if key not in trainer.model_fields_set}
    return recipe.model_copy(update={"trainer": trainer.model_copy(update=update)})


def seconds_heard(recipe: Recipe, audio_seconds: float) -> float:
    return min(60 * recipe.adapt.minutes, recipe.adapt.max_passes * audio_seconds)


def checkpoint_count(recipe: Recipe) -> int:
    """Under self-training, each ends a round."""
    return recipe.adapt.rounds or recipe.adapt.validations


def _usual_method(request: Request, given: Given) -> str:
    """Transcripts teach more than the model's own labels do, so enough of them take the whole run."""
    asks_for_labels = request.teachers or load_recipe("adapt/pretrained", request.overrides).adapt.rounds
    fills_the_run = seconds(given.labelled) > 60 * _MOST_MINUTES / 2 and not asks_for_labels
    return "self-training" if given.target and not fills_the_run else "fine-tuning"


def _objectives_of(methods: Sequence[str]) -> set[str]:
    """Each method may join several with +. A pooling method stands for its prior."""
    objectives: set[str] = set()
    for method in methods:
        for name in re.split(r"[+,]", method):
            if (spelled := name.strip().lower().replace("_", "-")) not in _METHODS:
                raise InputError(
                    f"--method {name}: unknown. Did you mean {nearest(spelled, _METHODS)}? "
                    f"Join any of {', '.join(_METHODS)} with +."
                )
            objectives |= _METHODS[spelled]
    if len(pooling := sorted(objectives.intersection(POOLING_METHODS))) > 1:
        raise InputError(f"--method names both {pooling[0]} and {pooling[1]}. Choose one.")
    return objectives


def _implied_by_data(
    given: Given, objectives: set[str], network: Network, names: Sequence[str], overrides: Sequence[str]
) -> list[str]:
    usual, asked = (load_recipes(names, settings).adapt for settings in ((), overrides))
    implied = ["selection.rule=label-free"]
    if given.is_judged_by_transcripts:  # a strong model makes too few errors in five minutes
        implied = ["selection.rule=target-dev", f"adapt.held_out_minutes={2 * usual.held_out_minutes}"]
    to_hear_all = seconds(given.labelled) / 60 * (2 if objectives & _OBJECTIVES else 1)
    if to_hear_all > usual.minutes:
        implied.append(f"adapt.minutes={min(math.ceil(to_hear_all), max(usual.minutes, _MOST_MINUTES))}")
    if network.about.pretrained:  # the top layers of a trained model hold little but characters
        depth = len(network.encoder.blocks())
        implied += [f"objectives.reconstruction.layer={depth // 4}", f"objectives.adversarial.layer={depth // 2}"]
    if usual.weights == "adapters" != asked.weights:  # the adapters' rate would wreck the model's own weights
        own = load_recipe("adapt/pretrained")
        implied += [f"optimizer.learning_rate={own.optimizer.learning_rate}", f"adapt.blend={own.adapt.blend}"]
    if asked.weights == "adapters" or (given.source and not given.labelled):  # either one holds the model in place
        implied.append("adapt.blend=1")
    return implied


def _require_fitting(request: Request, given: Given, recipe: Recipe) -> None:
    """Refuses options that do not go together."""
    objectives, rule, method = recipe.objectives, recipe.selection.rule, f"--method {recipe.pooling.method}"
    self_trains = objectives.self_training.weight
    mistakes = {
        f"{method} learns each accent from its transcripts. Pass --labelled.": recipe.pools and not given.labelled,
        f"{method} has no weights for audio without an accent. Give --target's rows one.": (
            recipe.pooling.method == "separate" and given.target and not any(u.accent for u in given.target)
        ),
        f"{method} trains its own adapters and nothing else. Leave adapt.weights out.": (
            recipe.pools and recipe.adapt.weights != "all"
        ),
        "--teacher and every --method but fine-tuning learn from untranscribed audio. Pass --target.": (
            not given.target and (request.teachers or recipe.adapts)
        ),
        "Fine-tuning needs transcripts. Pass --labelled or --teacher, or another --method.": (
            given.target and not (given.labelled or request.teachers or recipe.adapts)
        ),
        "dann and dauto need a second accent to tell apart. Pass --source, or --method reconstruction.": (
            objectives.adversarial.weight and not given.source
        ),
        "selection.rule is target-dev, which needs transcripts. Pass --dev.": (
            rule == "target-dev" and not given.is_judged_by_transcripts and not given.labelled
        ),
        "selection.rule is label-free, which needs untranscribed audio. Pass --target.": (
            rule == "label-free" and not given.target and given.is_judged_by_transcripts
        ),
        "--rounds repeats self-training. Pass --target and that --method, or leave it out.": (
            recipe.adapt.rounds and not self_trains
        ),
        "--lm and --text each give the language model. Pass one of them.": request.lm and request.text,
        "--source is replayed in training. Pass --target or --labelled, or leave it out.": (
            given.source and not (given.target or given.labelled)
        ),
    }
    if message := next((message for message, is_made in mistakes.items() if is_made), None):
        raise InputError(message)
