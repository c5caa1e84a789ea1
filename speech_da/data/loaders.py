"""What the data modules for speech, images and texts share: loaders that follow one plan on every rank."""

import math
from abc import ABC, abstractmethod
from collections.abc import Container, Iterable

from pytorch_lightning import LightningDataModule
from torch.utils.data import DataLoader, Dataset

from speech_da.batch import Batch
from speech_da.data.plan import BatchPlan, Draw, PlanSampler
from speech_da.errors import InputError


class PlannedDataModule(LightningDataModule, ABC):
    """Its data sets map a list of draws to a `Batch`. `domains` names the batches' domain ids.

    Batch sizes are totals over all devices. The module shares batches among ranks itself: under DDP, pass
    `use_distributed_sampler=False` to the Trainer. An epoch is by default one pass over the plan's first pool.
    """

    domains: tuple[str, ...]
    labelled_dev: tuple[str, ...]  # the domains that have dev rows with labels

    def __init__(
        self,
        train: Dataset[Batch],
        plan: BatchPlan,
        dev: Dataset[Batch],
        dev_batches: list[list[Draw]],
        workers: int,
        batches_per_epoch: int | None,
    ) -> None:
        super().__init__()
        self._train, self._plan, self._dev, self._dev_batches, self._workers = train, plan, dev, dev_batches, workers
        self._batches_per_epoch = batches_per_epoch or math.ceil(len(plan.pools[0].rows) / plan.pools[0].batch_size)

    @abstractmethod
    def fingerprint(self) -> str:
        """Changes when the training or dev rows do, but not when the corpus moves to another folder."""

    def train_dataloader(self) -> DataLoader[Batch]:
        rank, world_size = self._placement()
        if self._plan.pools[0].batch_size < world_size:
            raise InputError(f"A batch must have a source row for each of {world_size} devices. Raise batch_size.")
        sampler = PlanSampler(self._plan, self._batches_per_epoch, self._position, rank, world_size)
        return self._loader(self._train, sampler)

    def val_dataloader(self) -> DataLoader[Batch] | list[DataLoader[Batch]]:
        rank, world_size = self._placement()
        if not self._dev_batches:
            return []
        # Ranks with unequal numbers of batches hang. A repeat fills the gap, and is dropped by name.
        batches = self._dev_batches + [self._dev_batches[0][:1]] * (-len(self._dev_batches) % world_size)
        return self._loader(self._dev, batches[rank::world_size])

    def _loader(self, rows: Dataset[Batch], batches: Iterable[list[Draw]]) -> DataLoader[Batch]:
        """Workers persist, since one that is spawned takes seconds to import torch, and has an empty cache."""
        workers = self._workers
        return DataLoader(rows, batch_size=None, sampler=batches, num_workers=workers, persistent_workers=workers > 0)

    def _placement(self) -> tuple[int, int]:
        return (self.trainer.global_rank, self.trainer.world_size) if self.trainer else (0, 1)

    def _position(self) -> int:
        return self.trainer.global_step * self.trainer.accumulate_grad_batches if self.trainer else 0


def unlabelled_name(target: str, sources: Container[str]) -> str:
    """A target that is also a source needs a domain id of its own, for the discriminator to tell them apart."""
    return f"{target} (unlabelled)" if target in sources else target
