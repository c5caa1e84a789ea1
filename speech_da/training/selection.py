"""The named rules by which a run chooses the checkpoint to keep."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Protocol

from speech_da.config import Recipe
from speech_da.errors import InputError
from speech_da.training.module import AdaptationModule

METRIC_NAMES = {"ctc_loss": "CTC loss", "wer": "WER", "cer": "CER"}


class Rule(Protocol):
    @property
    def scored(self) -> bool:
        """If not, the last step is kept."""

    @property
    def patience(self) -> int | None: ...

    def score(self, module: AdaptationModule) -> float:
        """Of the validation that has just ended. The lowest is kept."""

    def describe(self, step: int) -> str: ...


@dataclass(frozen=True)
class SelectionRule:
    """Keeps the checkpoint with the lowest `metric` on the dev rows of `accents`, or the last if none."""

    name: str
    metric: str
    accents: tuple[str, ...]
    patience: int | None

    @classmethod
    def from_recipe(cls, recipe: Recipe, dev_accents: Collection[str]) -> "SelectionRule":
        selection = recipe.selection
        if selection.rule == "label-free":
            raise InputError("selection.rule is label-free, which only `adapt` has. Set it to source-dev.")
        accents = {"source-dev": recipe.data.source, "target-dev": recipe.data.target, "last": ()}[selection.rule]
        if missing := [accent for accent in accents if accent not in dev_accents]:
            raise InputError(
                f"selection.rule is {selection.rule}, but {missing[0]}/dev.jsonl is missing or has no transcripts. "
                "Add them, or pass --set selection.rule=last."
            )
        return cls(selection.rule, selection.metric, accents, selection.patience)

    @property
    def scored(self) -> bool:
        return bool(self.accents)

    def score(self, module: AdaptationModule) -> float:
        scores = [score for accent in self.accents for score in module.dev_scores[accent]]
        return module.head.metrics(scores).get(self.metric, math.inf)

    def describe(self, step: int) -> str:
        if not self.accents:
            return f"step {step}, by rule last (the final step; reads no transcripts)."
        sees = "reads no target transcripts"
        if self.name == "target-dev":
            sees = "reads target transcripts, so the run is not unsupervised"
        criterion = f"lowest {METRIC_NAMES[self.metric]} on {'+'.join(self.accents)} dev"
        return f"step {step}, by rule {self.name} ({criterion}; {sees})."
