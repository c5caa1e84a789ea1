"""What the data modules for speech, images and texts share: loaders that follow one plan on every rank."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

from pytorch_lightning import LightningDataModule
from torch.utils.data import DataLoader, Dataset

from speech_da.batch import Batch
from speech_da.data.plan import BatchPlan, Draw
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
        train: Any,
        plan: BatchPlan,
        dev: Any,
        dev_batches: list[list[Draw]],
        workers: int,
        batches_per_epoch: int | None,
    ) -> None:
        super().__init__()
        self.train_set, self.dev_set, self.dev_batches, self._plan, self._workers = (
            train,
            dev,
            dev_batches,
            plan,
            workers,
        )
        self._batches_per_epoch = batches_per_epoch or math.ceil(len(plan.pools[0].rows) / plan.pools[0].batch_size)

    @abstractmethod
    def fingerprint(self) -> str:
        """Changes when the training or dev rows do, but not when the corpus moves to another folder."""

    def train_dataloader(self) -> DataLoader[Batch]:
        rank, world_size = self._placement()
        if self._plan.pools[0].batch_size < world_size:
            raise InputError(f"A batch must have a source row for each of {world_size} devices. Raise batch_size.")
        share = partial(self._plan.batch, rank=rank, world_size=world_size)
        return self._loader(self.train_set, _Epoch(share, self._batches_per_epoch, self._position))

    def val_dataloader(self) -> DataLoader[Batch] | list[DataLoader[Batch]]:
        rank, world_size = self._placement()
        if not self.dev_batches:
            return []
        # Ranks with unequal numbers of batches hang. A repeat fills the gap, and is dropped by name.
        batches = self.dev_batches + [self.dev_batches[0][:1]] * (-len(self.dev_batches) % world_size)
        return self._loader(self.dev_set, batches[rank::world_size])

    def _loader(self, rows: Dataset[Batch], batches: Iterable[list[Draw]]) -> DataLoader[Batch]:
        """Workers persist, since one that is spawned takes seconds to import torch, and has an empty cache."""
        workers = self._workers
        return DataLoader(rows, batch_size=None, sampler=batches, num_workers=workers, persistent_workers=workers > 0)

    def _placement(self) -> tuple[int, int]:
        return (self.trainer.global_rank, self.trainer.world_size) if self.trainer else (0, 1)

    def _position(self) -> int:
        return self.trainer.global_step * self.trainer.accumulate_grad_batches if self.trainer else 0


@dataclass
class _Epoch:
    """Starts at `position`, since Lightning does not restore a loader's place when it resumes."""

    batch: Callable[[int], list[Draw]]
    length: int
    position: Callable[[], int]

    def __len__(self) -> int:
        return self.length

    def __iter__(self) -> Iterator[list[Draw]]:
        yield from map(self.batch, range(start := self.position(), start + self.length))


def spans(sizes: Iterable[int]) -> list[range]:
    """The rows of parts that are laid end to end."""
    return [range(*ends) for ends in pairwise(accumulate(sizes, initial=0))]


def unlabelled_name(target: str, sources: Container[str]) -> str:
    """A target that is also a source needs a domain id of its own, for the discriminator to tell them apart."""
    return f"{target} (unlabelled)" if target in sources else target
