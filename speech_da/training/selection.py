"""The named rules by which a run chooses the checkpoint to keep."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from statistics import fmean
from typing import Any

from speech_da.config import Recipe
from speech_da.errors import InputError
from speech_da.metrics import METRICS
from speech_da.training.module import AdaptationModule


class Rule:
    """Keeps the checkpoint with the lowest `score`, or the last one if it is not `scored`."""

    def __init__(self, recipe: Recipe, labelled_dev: Collection[str]) -> None:
        self._name, self.patience, data = recipe.selection.rule, recipe.selection.patience, recipe.data
        if self._name == "label-free" and not recipe.has_classes:
            raise InputError("selection.rule is label-free, which only `adapt` and classifiers have. Set source-dev.")
        self._domains = {"target-dev": data.target, "last": ()}.get(self._name, data.source)
        is_speech = recipe.task == "speech"
        if missing := [domain for domain in self._domains if domain not in labelled_dev]:
            lack = "/dev.jsonl is missing or has no transcripts" if is_speech else " has no dev rows with labels"
            raise InputError(
                f"selection.rule is {self._name}, but {missing[0]}{lack}. Add them, or pass --set selection.rule=last."
            )
        self._metric = recipe.selection.metric if is_speech else "accuracy" if recipe.has_classes else "rmse"
        self.scored, self._target, self._sees = bool(self._domains), data.target or data.source, _sees(recipe)

    def score(self, module: AdaptationModule) -> float:
        """Of the validation that has just ended."""
        scores = [score for domain in self._domains for score in module.dev_scores[domain]]
        if self._name == "label-free":
            return label_free_score(scores, [guess for domain in self._target for guess in module.dev_scores[domain]])
        figures = module.head.metrics(scores)
        return METRICS[self._metric].loss(figures[self._metric]) if self._metric in figures else math.inf

    def describe(self, step: int) -> str:
        metric, dev, target = METRICS[self._metric], "+".join(self._domains), "+".join(self._target)
        criterion = {
            "last": "the final step",
            "label-free": f"lowest sum of the error on {dev} dev, and the doubt and class imbalance on {target} dev",
        }.get(self._name, f"{'highest' if metric.higher_is_better else 'lowest'} {metric.name} on {dev} dev")
        return f"{named(step)}, by rule {self._name} ({criterion}; {self._sees})."


def label_free_score(source: Sequence[Any], target: Sequence[Any]) -> float:
    """From the guesses of a classifier, whose source error alone stops falling long before adaptation does.

    It adds two signs of error on the target: the mean probability of the classes that were not chosen, and the
    share of predictions that would have to change for the classes to be as common as on the source.
    """
    usual, found = (Counter(guess.value for guess in guesses) for guesses in (source, target))
    excess = sum(max(0, count / len(target) - usual[value] / len(source)) for value, count in found.items())
    return fmean(guess.error for guess in source) + fmean(1 - guess.confidence for guess in target) + excess


def named(step: int) -> str:
    return f"step {step}" if step else "the starting model"


def _sees(recipe: Recipe) -> str:
    """What a result must own up to."""
    labels = "transcripts" if recipe.task == "speech" else "labels"
    if recipe.selection.rule == "target-dev":
        return f"reads target {labels}, so the run is not unsupervised"
    if shared := [name for name in recipe.data.target if name in recipe.data.source]:
        return f"the source includes {'+'.join(shared)}, so {labels} from there were trained on"
    return f"reads no {labels}" if recipe.selection.rule == "last" else f"reads no target {labels}"
