"""Measures each validated checkpoint against the starting model, which is a candidate too."""

import logging
from typing import Any, cast

from pytorch_lightning import Callback, LightningModule, Trainer

from speech_da.adaptation.evidence import Evidence, LabelFreeScorer
from speech_da.adaptation.labels import Label, LabelStore, model_at
from speech_da.adaptation.mixture import HELD_OUT
from speech_da.intervals import jackknife_change_interval
from speech_da.training.module import AdaptationModule

log = logging.getLogger(__name__)


class Candidates(Callback):
    """`history` holds the figures of each validation by step, from step 0. `store` gets the held-out transcripts.

    `blend` is the share of its change that each checkpoint is validated with.
    """

    def __init__(self, scorer: LabelFreeScorer, store: LabelStore | None = None, blend: float = 1.0) -> None:
        self.scorer, self._store, self._blend = scorer, store, blend
        self.history: dict[int, dict[str, Any]] = {}
        self._start: list[Evidence] = []
        self._start_errors: list[tuple[float, float]] = []

    def state_dict(self) -> dict[str, Any]:
        return {"history": self.history, "start": [tuple(clip) for clip in self._start], "errors": self._start_errors}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.history, self._start = state["history"], [Evidence(*clip) for clip in state["start"]]
        self._start_errors = state.get("errors", [])

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        module, step = cast(AdaptationModule, pl_module), trainer.global_step
        figures: dict[str, Any] = {"step": step}
        if dev := [score for name, scores in module.dev_scores.items() if name != HELD_OUT for score in scores]:
            figures |= module.head.metrics(dev)
            errors: list[tuple[float, float]] = [(score.word_errors, score.words) for score in dev]
            self._start_errors = self._start_errors or errors
            figures["wer_change_ci"] = jackknife_change_interval(self._start_errors, errors, range(len(dev)))
        if held_out := module.dev_scores.get(HELD_OUT):
            self._start = self._start or held_out
            figures |= self.scorer.against(self._start, held_out)
            if self._store:
                clips = [self.scorer.clips[clip.name] for clip in held_out]
                self._store.add(model_at(step), clips, [Label(clip.hypothesis) for clip in held_out])
            log.info(
                "Step %d of %d: label-free score %.1f%%", step, trainer.max_steps, 100 * figures["label_free_score"]
            )
            if figures["collapse"]:
                log.warning("The model at step %d looks collapsed: %s.", step, figures["collapse"])
        self.history[step] = figures | {"blend": self._blend}
        for logger in trainer.loggers:  # Lightning logs nothing of the validation before the first step
            numbers = {f"candidate/{key}": value for key, value in figures.items() if isinstance(value, float)}
            logger.log_metrics(numbers, step=max(0, step - 1))
