"""How long a run should take, how much audio fits into a time limit, and ending a run that overruns it."""

import logging
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
from pytorch_lightning import Callback, LightningModule, Trainer

from speech_da.adaptation.inputs import Given
from speech_da.adaptation.settings import checkpoint_count
from speech_da.audio.clips import SAMPLE_RATE
from speech_da.config import Recipe
from speech_da.inference import Recognizer
from speech_da.manifest import Utterance, seconds

log = logging.getLogger(__name__)

_TRAINING_COST = 2.4  # of a second of audio, in units of transcribing it
_SHARE_TO_PLAN_FOR = 0.8  # of a time limit, since the pace is known only roughly
_PROBE_CLIPS, _PROBE_SECONDS = 4, 5


def pace_of(model: Recognizer) -> float:
    """The seconds that a second of audio takes to transcribe, which does not depend on what is in it."""
    clips = [np.zeros(_PROBE_SECONDS * SAMPLE_RATE, np.float32)] * _PROBE_CLIPS
    model.transcribe(clips[:1], sample_rate=SAMPLE_RATE)  # the first call is slower
    began = time.perf_counter()
    model.transcribe(clips, sample_rate=SAMPLE_RATE)
    return (time.perf_counter() - began) / (_PROBE_CLIPS * _PROBE_SECONDS)


def expected_seconds(recipe: Recipe, given: Given, teachers: int, pace: float, heard_seconds: float) -> float:
    each_second, judging = _work(recipe, given, teachers)
    return pace * (each_second * heard_seconds + judging)


def minutes_within(limit_minutes: float, recipe: Recipe, given: Given, teachers: int, pace: float) -> float:
    """The `adapt.minutes` that should fill the limit."""
    each_second, judging = _work(recipe, given, teachers)
    return round(max(0.1, (_SHARE_TO_PLAN_FOR * 60 * limit_minutes / pace - judging) / each_second / 60), 1)


def _work(recipe: Recipe, given: Given, teachers: int) -> tuple[float, float]:
    """For each second that is heard, and for all judging: the seconds of audio that could be transcribed meanwhile.

    A teacher is taken to be as fast as the model, which has to hear the same clips.
    """
    settings = recipe.adapt
    target = 1 / (1 + settings.labelled_ratio * bool(given.labelled)) if given.target else 0
    labelling = 1 + teachers if teachers else bool(recipe.objectives.self_training.weight)
    each_second = _TRAINING_COST * (1 + settings.source_ratio * bool(given.source)) + labelling * target

    def held(rows: Sequence[Utterance], share: float = 0.2) -> float:
        return min(60 * settings.held_out_minutes, share * seconds(rows))

    judges = held(given.dev, 1) or held(given.target or given.labelled)
    each_checkpoint = judges * (1 if given.is_judged_by_transcripts else 2) + held(given.source)
    return each_second, each_checkpoint * (1 + checkpoint_count(recipe)) + 2 * seconds(given.dev)


class Deadline(Callback):
    """`at` is on the clock of `time.monotonic`. The last step is then validated and saved like any final one."""

    def __init__(self, at: float) -> None:
        self._at = at

    def on_train_batch_end(
        self, trainer: Trainer, module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        step, has_stepped = trainer.global_step, (batch_idx + 1) % trainer.accumulate_grad_batches == 0
        if has_stepped and step < trainer.max_steps and trainer.strategy.broadcast(time.monotonic() > self._at):
            log.warning("The time is up at step %d of %d. --resume would take the rest.", step, trainer.max_steps)
            trainer.should_stop = True
