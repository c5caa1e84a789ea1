"""The Lightning data modules for speech."""

import hashlib
import math
import os
from array import array
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

from pytorch_lightning import LightningDataModule
from torch.utils.data import DataLoader

from speech_da.audio import check_audio
from speech_da.batch import Batch
from speech_da.data.checks import Limits, warn_if_rates_differ
from speech_da.data.dataset import SpeechDataset
from speech_da.data.plan import BatchPlan, Draw, PlanSampler, Pool, batches_by_duration
from speech_da.errors import InputError
from speech_da.manifest import Utterance, require_transcripts
from speech_da.text import Vocabulary

ByAccent = Mapping[str, Sequence[Utterance]]


class Supply(NamedTuple):
    """Clips by domain, which supply `batch_size` of one batch in `every`, from `first_batch` on."""

    rows: ByAccent
    batch_size: int
    first_batch: int = 0
    every: int = 1


class PlannedDataModule(LightningDataModule):
    """Draws each batch from all `supplies`, whose rows it takes as they are. A dev batch holds one domain.

    Batch sizes are totals over all devices. The module shares batches among ranks itself: under DDP, pass
    `use_distributed_sampler=False` to the Trainer. An epoch is by default one pass over the first supply.
    """

    def __init__(
        self,
        supplies: Sequence[Supply],
        dev: ByAccent,
        limits: Limits,
        *,
        speeds: Sequence[float] = (1.0,),
        workers: int = 0,
        cache_megabytes: int = 512,
        batches_per_epoch: int | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__()
        self.vocabulary, self._workers = limits.vocabulary, workers
        self.domains = tuple(dict.fromkeys([*(name for supply in supplies for name in supply.rows), *dev]))
        self.dev_accents = tuple(dev)
        train = [utterance for supply in supplies for utterance in _rows(supply.rows)]
        domains = [domain for supply in supplies for domain in self._domain_ids(supply.rows)]
        self._train = SpeechDataset(train, self.vocabulary, domains, speeds, limits.output_frames, cache_megabytes)
        self._dev = SpeechDataset(
            _rows(dev), self.vocabulary, self._domain_ids(dev), cache_megabytes=cache_megabytes // 4
        )
        self._dev_batches = [
            [Draw(start + draw.row) for draw in draws]
            for start, rows in zip(accumulate(map(len, dev.values()), initial=0), dev.values(), strict=False)
            for draws in batches_by_duration([u.duration for u in rows])
        ]
        edges = list(accumulate((len(_rows(supply.rows)) for supply in supplies), initial=0))
        self._pools = [Pool(range(edges[n], edges[n + 1]), *supply[1:]) for n, supply in enumerate(supplies)]
        self._plan = BatchPlan(self._pools, [u.duration for u in train], seed)
        self._batches_per_epoch = batches_per_epoch or math.ceil(edges[1] / supplies[0].batch_size)

    def train_dataloader(self) -> DataLoader[Batch]:
        rank, world_size = self._placement()
        if self._pools[0].batch_size < world_size:
            raise InputError(f"A batch must have a source clip for each of {world_size} devices. Raise batch_size.")
        sampler = PlanSampler(self._plan, self._batches_per_epoch, self._position, rank, world_size)
        return DataLoader(
            self._train,
            batch_size=None,
            sampler=sampler,
            num_workers=self._workers,
            persistent_workers=self._workers > 0,
        )

    def val_dataloader(self) -> DataLoader[Batch] | list[DataLoader[Batch]]:
        rank, world_size = self._placement()
        if not self._dev_batches:
            return []
        # Ranks with unequal numbers of batches hang. A repeat fills the gap, and is dropped by name.
        batches = self._dev_batches + [self._dev_batches[0][:1]] * (-len(self._dev_batches) % world_size)
        return DataLoader(self._dev, batch_size=None, sampler=batches[rank::world_size], num_workers=self._workers)

    def fingerprint(self) -> str:
        """Changes when the training or dev rows do, but not when the corpus moves to another folder."""
        rows = [*self._train.utterances, *self._dev.utterances]  # scores on two dev sets cannot be compared
        digest = hashlib.sha256(array("d", [u.offset for u in rows] + [u.duration for u in rows]))
        for u in rows:
            name = u.audio_filepath.rpartition(os.sep)[2]
            digest.update(f"{name}\0{u.channel}\0{u.text}\0".encode(errors="replace"))
        return digest.hexdigest()

    def _placement(self) -> tuple[int, int]:
        return (self.trainer.global_rank, self.trainer.world_size) if self.trainer else (0, 1)

    def _position(self) -> int:
        return self.trainer.global_step * self.trainer.accumulate_grad_batches if self.trainer else 0

    def _domain_ids(self, accents: ByAccent) -> list[int]:
        return [self.domains.index(accent) for accent, rows in accents.items() for _ in rows]


class SpeechDataModule(PlannedDataModule):
    """Batches of transcribed `source` clips and untranscribed `target` clips, and transcribed `dev` clips.

    All audio is checked on construction, and target text is dropped there, so it cannot reach a loss. Give
    the encoder's `output_frames` (samples to frames) to have clips that are too short for their text left out.
    """

    def __init__(
        self,
        source: ByAccent,
        target: ByAccent | None = None,
        dev: ByAccent | None = None,
        *,
        batch_size: int = 16,
        target_batch_size: int | None = None,
        source_only_batches: int = 0,
        vocabulary: Vocabulary | None = None,
        speeds: Sequence[float] = (1.0,),
        output_frames: Callable[[int], int] | None = None,
        max_seconds: float = 40.0,
        workers: int = 0,
        cache_megabytes: int = 512,
        batches_per_epoch: int | None = None,
        seed: int = 0,
    ) -> None:
        target = {accent: [replace(u, text=None) for u in rows] for accent, rows in (target or {}).items()}
        dev = dev or {}
        require_transcripts(_rows(source), "a source accent")
        require_transcripts(_rows(dev), "validation")
        warn_if_rates_differ(check_audio(_rows(source) + _rows(target) + _rows(dev)), _rows(source), _rows(target))
        limits = Limits(vocabulary or Vocabulary(), max_seconds, output_frames)
        source, target = ({name: limits.trainable(name, rows) for name, rows in by.items()} for by in (source, target))
        supplies = [Supply(source, batch_size)]
        if target:
            supplies.append(Supply(target, target_batch_size or batch_size, source_only_batches))
        super().__init__(
            supplies,
            dev,
            limits,
            speeds=speeds,
            workers=workers,
            cache_megabytes=cache_megabytes,
            batches_per_epoch=batches_per_epoch,
            seed=seed,
        )


def _rows(accents: ByAccent) -> list[Utterance]:
    return [utterance for rows in accents.values() for utterance in rows]
