"""Ends training when the user's time is up, should the plan have been too hopeful."""

import logging
import time
from typing import Any

from pytorch_lightning import Callback, LightningModule, Trainer

log = logging.getLogger(__name__)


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
