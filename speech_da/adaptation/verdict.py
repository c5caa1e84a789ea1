"""The rule that keeps a checkpoint, or rejects it in favour of the starting model."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from speech_da.adaptation.candidates import Candidates
from speech_da.adaptation.mixture import HELD_OUT
from speech_da.config.sections import Selection
from speech_da.training.module import AdaptationModule
from speech_da.training.selection import DevRule, Rule, named


def adaptation_rule(
    selection: Selection, candidates: Candidates, validated: Iterable[str], has_dev: bool = True
) -> Rule:
    """`validated` names the domains. Measured errors outrank any sign of collapse.

    Without `has_dev`, any transcripts there are were set aside from those for training.
    """
    if selection.rule == "label-free":
        return EvidenceRule(candidates, selection.prefer_latest, selection.patience)
    if selection.rule == "target-dev" and selection.prefer_latest and not has_dev:
        return NoWorseRule(candidates, selection.patience)
    dev = tuple(name for name in validated if name != HELD_OUT and selection.rule != "last")
    sees = "reads dev transcripts, so the run is not unsupervised" if dev else "reads no transcripts"
    return DevRule(selection.rule, selection.metric, dev, selection.patience, "dev", sees)


def passes(figures: Mapping[str, Any]) -> bool:
    """Whether a candidate has not collapsed, and both its label-free score and its instability fall.

    Training pulls the model towards its language model, which flatters the score. Nothing trains on slowed clips.
    A strong model's gain is seldom beyond doubt on a few minutes, so that is demanded only where instability is silent.
    """
    score = figures.get("label_free_change_ci")
    instability = sum(figures.get("instability_change_ci") or ())  # an interval's middle is the change itself
    if figures["collapse"] or not score or instability > 0:
        return False
    return bool(sum(score) < 0 if instability else score[1] < 0)


@dataclass(frozen=True)
class EvidenceRule:
    candidates: Candidates
    prefer_latest: bool
    patience: int | None
    scored: bool = True

    def score(self, module: AdaptationModule) -> float:
        figures = self.candidates.history[module.global_step]
        if not passes(figures):  # the starting model too, which wins ties by coming first
            return math.inf
        return -module.global_step if self.prefer_latest else figures["label_free_score"]

    def describe(self, step: int) -> str:
        which = "the latest that beats the start" if self.prefer_latest else "lowest"
        criterion = f"{which} on held-out audio: {self.candidates.scorer.name}; reads no transcripts"
        return f"{named(step)}, by rule label-free ({criterion})."


@dataclass(frozen=True)
class NoWorseRule:
    """A few hundred words can show harm, but cannot rank checkpoints: their lowest WER often rejects a good model."""

    candidates: Candidates
    patience: int | None
    scored: bool = True

    def score(self, module: AdaptationModule) -> float:
        history = self.candidates.history
        start, now = history[min(history)], history[module.global_step]
        least_change = now["wer_change_ci"][0] if now["wer_change_ci"] else now["wer"] - start["wer"]
        return math.inf if least_change > 0 else -module.global_step

    def describe(self, step: int) -> str:
        return (
            f"{named(step)}, by rule target-dev (the latest whose WER on the transcripts that were set aside is not "
            "clearly worse than the start's; reads transcripts, so the run is not unsupervised)."
        )
