"""Keeping what selection rules choose, writing `last.ckpt` and `best.ckpt`, and stopping early."""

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
from speech_da.training.frozen import compacted, frozen_names
from speech_da.training.module import AdaptationModule
from speech_da.training.selection import Rule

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
        choices[number].score, choices[number].step, _, choices[number].weights = kept


class Checkpoints(Callback):
    """Saves so that a run killed at any moment resumes to the same `last.ckpt` and `best.ckpt`.

    A step that validates is saved after its validation, and `best.ckpt` before `last.ckpt`: whatever
    `last.ckpt` says has been done is then on disk. `best.ckpt` is the choice of `rule`, and those of `others` are held.
    """

    def __init__(self, folder: Path, rule: Rule, settings: sections.Trainer, others: Sequence[Choice]) -> None:
        self._folder, self._best, self._settings, self._others = folder, Choice(rule), settings, others
        self._handled_step = 0

    def state_dict(self) -> dict[str, Any]:
        return {"best_score": self._best.score, "validations_since_best": self._best.validations_since}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._best.score, self._best.validations_since = state["best_score"], state["validations_since_best"]

    def on_save_checkpoint(self, trainer: Trainer, module: LightningModule, stored: dict[str, Any]) -> None:
        if kept := {n: (c.score, c.step, c.selection, c.weights) for n, c in enumerate(self._others) if c.weights}:
            stored["callbacks"][_HELD] = {"kept": kept}

    def on_load_checkpoint(self, trainer: Trainer, module: LightningModule, stored: dict[str, Any]) -> None:
        restore(self._others, stored)

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        self._handled_step = trainer.global_step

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
        # A sanity check makes the starting weights a candidate. A resumed run may validate its first step again.
        if trainer.sanity_checking or trainer.global_step != self._handled_step:
            self._finish_step(trainer, cast(AdaptationModule, module), validated=True)

    def _finish_step(self, trainer: Trainer, module: AdaptationModule, validated: bool) -> None:
        step = self._handled_step = trainer.global_step
        keep, best = trainer.should_stop, self._best
        hold(self._others if validated else (), module, step)
        if best.rule.scored:
            keep = validated and best.offer(module, step)
            if best.validations_since == best.rule.patience and step < trainer.max_steps:
                trainer.should_stop = module.about.stopped_early = True
        if keep:
            module.about.selection = best.rule.describe(step)
            trainer.save_checkpoint(
                self._folder / checkpoint.BEST, weights_only=True, storage_options=frozen_names(module)
            )
            del module.about["selection"]
        if trainer.should_stop or (step and step % self._settings.checkpoint_every_steps == 0):
            for logger in trainer.loggers:
                logger.save()
            trainer.save_checkpoint(self._folder / checkpoint.LAST, storage_options=frozen_names(module))
