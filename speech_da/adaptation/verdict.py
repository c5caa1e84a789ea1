"""The one rule that keeps a checkpoint, or rejects it in favour of the starting model."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from speech_da.config import Recipe
from speech_da.metrics import METRICS
from speech_da.training.selection import named

Figures = Mapping[str, Any]

_MOST_LOST = 0.2  # of the changed words, beyond chance. Mending an accent replaces words, and loses few.
_ROUNDING = 1e-6


@dataclass(frozen=True)
class Verdict:
    """A checkpoint is kept if nothing speaks against it, and it ranks before the one that was kept so far."""

    rule: str
    metric: str
    prefers_latest: bool
    max_forgetting: float

    @classmethod
    def of(cls, recipe: Recipe, has_dev: bool) -> "Verdict":
        """Without `has_dev`, any transcripts are a few hundred words, which can show harm but cannot rank."""
        selection = recipe.selection
        can_rank = has_dev and selection.rule == "target-dev"
        prefers_latest = selection.rule == "last" or (selection.prefer_latest and not can_rank)
        return cls(selection.rule, selection.metric, prefers_latest, recipe.adapt.max_forgetting)

    def objection(self, start: Figures, now: Figures) -> str | None:
        """Why a checkpoint must not be kept. Measured errors outrank any label-free sign."""
        if self.rule == "last":
            return None
        # Against a model's labels, a change is no sign of harm.
        if not now.get("source_is_model_labelled") and _rise("source_wer", start, now) > self.max_forgetting:
            return f"its WER on --source rose from {start['source_wer']:.1%} to {now['source_wer']:.1%}"
        if self.rule == "label-free":
            return label_free_objection(now)
        return f"its WER rose from {start['wer']:.1%} to {now['wer']:.1%}" if _rise("wer", start, now) > 0 else None

    def rank(self, figures: Figures) -> float:
        """Lower is better."""
        if self.prefers_latest:
            return -figures["step"]
        return figures["label_free_score"] if self.rule == "label-free" else figures.get(self.metric, float("inf"))

    def describe(self, step: int, score_name: str) -> str:
        if self.rule == "last":
            criterion = "the final step; reads no transcripts"
        elif self.rule == "label-free":
            which = "the latest" if self.prefers_latest else f"the lowest in {score_name}"
            criterion = f"{which} of those that show no harm on held-out audio; reads no transcripts"
        else:
            which = (
                "the latest whose WER did not rise" if self.prefers_latest else f"lowest {METRICS[self.metric].name}"
            )
            criterion = f"{which} on dev; reads dev transcripts, so the run is not unsupervised"
        return f"{named(step)}, by rule {self.rule} ({criterion})."


def label_free_objection(figures: Figures) -> str | None:
    """Without transcripts only harm can be seen. The score falls wherever training works, whether or not it helps."""
    score, instability = (figures.get(f"{name}_change_ci") or (0, 0) for name in ("label_free", "instability"))
    words = figures["start_words"]
    lost, changed = words["dropped"] - words["added"], words["replaced"] + words["dropped"] + words["added"]
    if figures["collapse"]:
        return f"it looked collapsed: {figures['collapse']}"
    if lost > _MOST_LOST * changed + math.sqrt(words["dropped"] + words["added"]):
        return f"it writes {lost} fewer of the {words['words']} words"
    if _rose_beyond_noise(instability):
        return "more of its words change when the audio is slowed"
    # On a minute of audio, either measure may fail to fall by chance, so one that falls is enough.
    if _rose_beyond_noise(score) or min(sum(score), sum(instability)) > -_ROUNDING:
        return "it learned nothing from its labels that carries over to other audio"
    return None


def _rose_beyond_noise(interval: Sequence[float]) -> bool:
    """An interval's middle is the change itself, and a quarter of its width about one standard error."""
    return sum(interval) / 2 > (interval[1] - interval[0]) / 4


def _rise(key: str, start: Figures, now: Figures) -> float:
    return now[key] - start[key] if key in now else 0.0
