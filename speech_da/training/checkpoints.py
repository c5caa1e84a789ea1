"""Keeping what selection rules choose, writing `last.ckpt` and `best.ckpt`, and stopping early."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.plugins.io import TorchCheckpointIO
from torch import Tensor

from speech_da import checkpoint
from speech_da.checkpoint import write_checkpoint
from speech_da.config import sections
from speech_da.training.distributed import gather_objects
from speech_da.training.frozen import compacted, frozen_names
from speech_da.training.module import AdaptationModule
from speech_da.training.selection import Rule
from speech_da.training.stopping import HeldSignals

_SAVE_EVERY_SECONDS = 180  # the most that a kill can cost, besides the step or validation under way
_HELD = "Keeper"  # where last.ckpt has the held choices


class AtomicCheckpointIO(TorchCheckpointIO):
    """Lightning's own writer stages in the system's temporary folder, and a move from there may be a copy."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        """`storage_options` names the frozen weights."""
        path = Path(path)
        write_checkpoint(path, compacted(checkpoint, storage_options, path) if storage_options else checkpoint)


@dataclass
class Choice:
    """What one rule has chosen so far. `weights` are the encoder's and the head's, if `hold` kept them."""

    rule: Rule
    score: float | None = None
    step: int = 0
    validations_since: int = 0
    weights: dict[str, Tensor] = field(default_factory=dict)

    def offer(self, module: AdaptationModule, step: int) -> bool:
        """Whether the validation that has just ended is the best yet."""
        score = self.rule.score(module) if self.rule.scored else -step
        if self.score is not None and not score < self.score:
            self.validations_since += 1
            return False
        self.score, self.step, self.validations_since = score, step, 0
        return True

    @property
    def selection(self) -> str:
        return self.rule.describe(self.step)

    def write(self, path: Path, module: AdaptationModule, selection: str) -> None:
        """The held weights, as a checkpoint that `speech_da.load` opens."""
        stored: dict[str, Any] = {"state_dict": self.weights, "global_step": self.step}
        module.on_save_checkpoint(stored)
        stored[checkpoint.KEY]["selection"] = selection
        write_checkpoint(path, stored)


def hold(choices: Sequence[Choice], module: AdaptationModule, step: int) -> None:
    """Those that choose this step share one copy of its weights, in memory."""
    if takers := [choice for choice in choices if choice.offer(module, step)]:
        weights = {k: v.to("cpu", copy=True) for k, v in module.state_dict().items() if not k.startswith("objectives.")}
        for choice in takers:
            choice.weights = weights


def restore(choices: Sequence[Choice], last: dict[str, Any]) -> None:
    for number, kept in last["callbacks"].get(_HELD, {"kept": {}})["kept"].items():
        choices[number].score, choices[number].step, *_, choices[number].weights = kept


class Checkpoints(Callback):
    """Saves so that a run killed at any moment resumes to the same `last.ckpt` and `best.ckpt`.

    A step that validates is saved after its validation, and `best.ckpt` before `last.ckpt`: whatever
    `last.ckpt` says has been done is then on disk. `best.ckpt` is the choice of `rule`, if there is one, and those of
    `others` are held. A run that is told to stop ends its step and saves it first.
    """

    def __init__(self, folder: Path, rule: Rule | None, settings: sections.Trainer, others: Sequence[Choice]) -> None:
        self._folder, self._best, self._settings, self._others = folder, rule and Choice(rule), settings, others
        self._handled_step, self._saved_at, self._signals = 0, time.monotonic(), HeldSignals()

    def state_dict(self) -> dict[str, Any]:
        best = self._best
        return {"best_score": best.score, "validations_since_best": best.validations_since} if best else {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if self._best:
            self._best.score, self._best.validations_since = state["best_score"], state["validations_since_best"]

    def on_save_checkpoint(self, trainer: Trainer, module: LightningModule, stored: dict[str, Any]) -> None:
        if kept := {n: (c.score, c.step, c.weights) for n, c in enumerate(self._others) if c.weights}:
            stored["callbacks"][_HELD] = {"kept": kept}

    def on_load_checkpoint(self, trainer: Trainer, module: LightningModule, stored: dict[str, Any]) -> None:
        restore(self._others, stored)

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        self._handled_step, self._saved_at = trainer.global_step, time.monotonic()
        self._signals.install()

    def on_train_batch_start(self, *_: Any) -> None:
        self._signals.holding = True

    def on_train_end(self, *_: Any) -> None:
        self._signals.release()

    def on_exception(self, *_: Any) -> None:
        self._signals.release()

    def on_train_batch_end(self, trainer: Trainer, module: LightningModule, *_: Any) -> None:
        step = trainer.global_step
        if step == self._handled_step:  # still accumulating
            return
        if step >= trainer.max_steps:
            trainer.should_stop = True  # makes Lightning validate the final step too
        validates = trainer.should_stop or step % self._settings.validate_every_steps == 0
        if not (validates and any(trainer.num_val_batches)):
            self._finish_step(trainer, cast(AdaptationModule, module), validated=False)

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        if trainer.global_step != self._handled_step:  # a resumed run may validate its first step again
            self._finish_step(trainer, cast(AdaptationModule, module), validated=True)

    def _finish_step(self, trainer: Trainer, module: AdaptationModule, validated: bool) -> None:
        step = self._handled_step = trainer.global_step
        hold(self._others if validated else (), module, step)
        if self._best:
            self._keep_if_best(self._best, trainer, module, validated)
        # The ranks must agree, though their clocks differ and a signal may reach only one.
        signals, waits = zip(*gather_objects((self._signals.received, time.monotonic() - self._saved_at)), strict=True)
        is_due = step % self._settings.checkpoint_every_steps == 0 or max(waits) > _SAVE_EVERY_SECONDS
        if trainer.should_stop or is_due or any(signals):
            for logger in trainer.loggers:
                logger.save()
            trainer.save_checkpoint(self._folder / checkpoint.LAST, storage_options=frozen_names(module, module.about))
            # With nothing unsaved, a lone process can stop at once, even while it labels the next round's audio.
            self._saved_at, self._signals.holding = time.monotonic(), trainer.world_size > 1
            if number := max(*signals, 0 if self._signals.holding else self._signals.received):
                self._signals.release(number)

    def _keep_if_best(self, best: Choice, trainer: Trainer, module: AdaptationModule, validated: bool) -> None:
        step, keep = trainer.global_step, trainer.should_stop
        if best.rule.scored:
            keep = validated and best.offer(module, step)
            if best.validations_since == best.rule.patience and step < trainer.max_steps:
                trainer.should_stop = module.about.stopped_early = True
        if keep:
            module.about.selection = best.rule.describe(step)
            trainer.save_checkpoint(
                self._folder / checkpoint.BEST, weights_only=True, storage_options=frozen_names(module, module.about)
            )
            del module.about["selection"]
