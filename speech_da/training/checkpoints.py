"""Writing `last.ckpt` and `best.ckpt`, and stopping early."""

from pathlib import Path
from typing import Any, cast

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.plugins.io import TorchCheckpointIO

from speech_da import checkpoint
from speech_da.files import write_atomically
from speech_da.training.module import AdaptationModule
from speech_da.training.selection import Rule


class AtomicCheckpointIO(TorchCheckpointIO):
    """Lightning's own writer stages in the system's temporary folder, and a move from there may be a copy."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        with write_atomically(Path(path)) as file:
            torch.save(checkpoint, file)


class Checkpoints(Callback):
    """Saves so that a run killed at any moment resumes to the same `last.ckpt` and `best.ckpt`.

    A step that validates is saved after its validation, and `best.ckpt` before `last.ckpt`: whatever
    `last.ckpt` says has been done is then on disk.
    """

    def __init__(self, folder: Path, rule: Rule, every_steps: int, validate_every_steps: int) -> None:
        self._folder, self._rule = folder, rule
        self._every_steps, self._validate_every_steps = every_steps, validate_every_steps
        self._best_score: float | None = None
        self._validations_since_best = 0
        self._handled_step = 0

    def state_dict(self) -> dict[str, Any]:
        return {"best_score": self._best_score, "validations_since_best": self._validations_since_best}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._best_score, self._validations_since_best = state["best_score"], state["validations_since_best"]

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        self._handled_step = trainer.global_step

    def on_train_batch_end(self, trainer: Trainer, module: LightningModule, *_: Any) -> None:
        step = trainer.global_step
        if step == self._handled_step:  # still accumulating
            return
        if step >= trainer.max_steps:
            trainer.should_stop = True  # makes Lightning validate the final step too
        validates = trainer.should_stop or step % self._validate_every_steps == 0
        if not (validates and any(trainer.num_val_batches)):
            self._finish_step(trainer, cast(AdaptationModule, module), validated=False)

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        # A sanity check makes the starting weights a candidate. A resumed run may validate its first step again.
        if trainer.sanity_checking or trainer.global_step != self._handled_step:
            self._finish_step(trainer, cast(AdaptationModule, module), validated=True)

    def _finish_step(self, trainer: Trainer, module: AdaptationModule, validated: bool) -> None:
        step = self._handled_step = trainer.global_step
        keep = trainer.should_stop
        if self._rule.scored:
            keep = validated and self._improved(module)
            if self._validations_since_best == self._rule.patience and step < trainer.max_steps:
                trainer.should_stop = module.about["stopped_early"] = True
        if keep:
            module.about["selection"] = self._rule.describe(step)
            trainer.save_checkpoint(self._folder / checkpoint.BEST, weights_only=True)
            del module.about["selection"]
        if trainer.should_stop or (step and step % self._every_steps == 0):
            for logger in trainer.loggers:
                logger.save()
            trainer.save_checkpoint(self._folder / checkpoint.LAST)

    def _improved(self, module: AdaptationModule) -> bool:
        score = self._rule.score(module)
        if self._best_score is not None and not score < self._best_score:
            self._validations_since_best += 1
            return False
        self._best_score, self._validations_since_best = score, 0
        return True
