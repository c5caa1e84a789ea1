"""Keeps a long run's memory near what it really uses."""

import ctypes
import platform
from typing import Any

from pytorch_lightning import Callback, LightningModule, Trainer

_EVERY_BATCHES = 10  # the next batch must fault its pages in again


class ReturnFreedMemory(Callback):
    """Batches differ in shape, so glibc's heap fills with freed gaps: gigabytes of them, for a pretrained model."""

    def on_train_batch_end(
        self, trainer: Trainer, module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        if batch_idx % _EVERY_BATCHES == 0:
            return_freed_memory()

    def on_validation_start(self, *_: Any) -> None:
        return_freed_memory()

    def on_validation_end(self, *_: Any) -> None:
        return_freed_memory()


def return_freed_memory() -> None:
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
