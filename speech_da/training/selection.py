"""The named rules by which a run chooses the checkpoint to keep."""

import math
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Protocol

from speech_da.config import Recipe
from speech_da.errors import InputError
from speech_da.metrics import METRICS
from speech_da.training.module import AdaptationModule


class Rule(Protocol):
    @property
    def scored(self) -> bool:
        """If not, the last step is kept."""

    @property
    def patience(self) -> int | None: ...

    def score(self, module: AdaptationModule) -> float:
        """Of the validation that has just ended. The lowest is kept."""

    def describe(self, step: int) -> str: ...


def selection_rule(recipe: Recipe, labelled_dev: Collection[str]) -> Rule:
    selection, data, is_speech = recipe.selection, recipe.data, recipe.task == "speech"
    if selection.rule == "label-free" and not recipe.has_classes:
        raise InputError("selection.rule is label-free, which only `adapt` and classifiers have. Set it to source-dev.")
    domains = {"target-dev": data.target, "last": ()}.get(selection.rule, data.source)
    if missing := [domain for domain in domains if domain not in labelled_dev]:
        lack = "/dev.jsonl is missing or has no transcripts" if is_speech else " has no dev rows with labels"
        raise InputError(
            f"selection.rule is {selection.rule}, but {missing[0]}{lack}. Add them, or pass --set selection.rule=last."
        )
    if selection.rule == "label-free":
        return LabelFreeRule(data.source, data.target or data.source, selection.patience, _sees(recipe))
    metric = selection.metric if is_speech else "accuracy" if recipe.has_classes else "rmse"
    return DevRule(selection.rule, metric, domains, selection.patience, f"{'+'.join(domains)} dev", _sees(recipe))


def _sees(recipe: Recipe) -> str:
    """What a result must own up to."""
    labels = "transcripts" if recipe.task == "speech" else "labels"
    if recipe.selection.rule == "target-dev":
        return f"reads target {labels}, so the run is not unsupervised"
    if shared := [name for name in recipe.data.target if name in recipe.data.source]:
        return f"the source includes {'+'.join(shared)}, so {labels} from there were trained on"
    return f"reads no {labels}" if recipe.selection.rule == "last" else f"reads no target {labels}"


@dataclass(frozen=True)
class DevRule:
    """Keeps the checkpoint with the best `metric` on the dev rows of `domains`, or the last if none."""

    name: str
    metric: str
    domains: tuple[str, ...]
    patience: int | None
    dev: str  # what to call those rows
    sees: str

    @property
    def scored(self) -> bool:
        return bool(self.domains)

    def score(self, module: AdaptationModule) -> float:
        figures = module.head.metrics(_dev_scores(module, self.domains))
        return METRICS[self.metric].loss(figures[self.metric]) if self.metric in figures else math.inf

    def describe(self, step: int) -> str:
        if not self.domains:
            return f"{named(step)}, by rule last (the final step; {self.sees})."
        metric = METRICS[self.metric]
        best = "highest" if metric.higher_is_better else "lowest"
        return f"{named(step)}, by rule {self.name} ({best} {metric.name} on {self.dev}; {self.sees})."


@dataclass(frozen=True)
class LabelFreeRule:
    """For classifiers, whose source error alone stops falling long before adaptation does.

    It adds two signs of error on the target: the mean probability of the classes that were not chosen, and the
    share of predictions that would have to change for the classes to be as common as on the source.
    """

    source: tuple[str, ...]
    target: tuple[str, ...]
    patience: int | None
    sees: str
    scored: bool = True

    def score(self, module: AdaptationModule) -> float:
        source, target = _dev_scores(module, self.source), _dev_scores(module, self.target)
        usual, found = (Counter(guess.value for guess in guesses) for guesses in (source, target))
        excess = sum(max(0, count / len(target) - usual[value] / len(source)) for value, count in found.items())
        return fmean(guess.error for guess in source) + fmean(1 - guess.confidence for guess in target) + excess

    def describe(self, step: int) -> str:
        return (
            f"step {step}, by rule label-free (lowest sum of the error on {'+'.join(self.source)} dev, and the doubt "
            f"and class imbalance on {'+'.join(self.target)} dev; {self.sees})."
        )


def named(step: int) -> str:
    return f"step {step}" if step else "the starting model"


def _dev_scores(module: AdaptationModule, domains: tuple[str, ...]) -> list[Any]:
    return [score for domain in domains for score in module.dev_scores[domain]]
