"""What a person watching a run sees, and the throughput that goes to the logs."""

import logging
import time
from typing import Any, cast

from pytorch_lightning import Callback, LightningModule, Trainer

from speech_da.audio.clips import SAMPLE_RATE
from speech_da.batch import Batch
from speech_da.metrics import METRICS, metrics_in
from speech_da.terminal import progress_bar
from speech_da.training.module import AdaptationModule

log = logging.getLogger(__name__)


class Progress(Callback):
    """A bar over all steps, and a line for each validation, on standard error."""

    def __init__(self) -> None:
        self._bar = progress_bar()

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        self._task = self._bar.add_task("Training", total=trainer.max_steps, completed=trainer.global_step)
        if trainer.is_global_zero:
            self._bar.start()

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        loss = trainer.callback_metrics["train/loss"]
        self._bar.update(self._task, completed=trainer.global_step, description=f"Training, loss {loss:.3f}")

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        module = cast(AdaptationModule, pl_module)
        scored = [name for name in module.domains if name in module.dev_scores]
        by_domain = {name: figures for name in scored if (figures := module.head.metrics(module.dev_scores[name]))}
        if by_domain:
            key = metrics_in(next(iter(by_domain.values())))[0]
            metric = METRICS[key]
            shown = ", ".join(f"{name} {metric.show(f[key])}{'%' * metric.percent}" for name, f in by_domain.items())
            log.info("Step %d of %d: dev %s %s", trainer.global_step, trainer.max_steps, metric.name, shown)

    def on_train_end(self, *_: Any) -> None:
        self._bar.stop()

    def on_exception(self, *_: Any) -> None:
        self._bar.stop()


class Throughput(Callback):
    """Logs seconds of audio trained on in a second, over all ranks, with loading and without validation."""

    def on_train_start(self, *_: Any) -> None:
        self._since = time.perf_counter()

    def on_validation_end(self, *_: Any) -> None:
        self._since = time.perf_counter()

    def on_train_batch_end(
        self, trainer: Trainer, module: LightningModule, outputs: Any, batch: Batch, batch_idx: int
    ) -> None:
        now = time.perf_counter()
        rate = batch.lengths.sum() / SAMPLE_RATE / (now - self._since)
        module.log("train/audio_seconds_per_second", rate, batch_size=1, sync_dist=True, reduce_fx="sum")
        self._since = now
