"""The Lightning data modules for speech."""

import hashlib
import os
from array import array
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

from speech_da.audio.clips import check_audio
from speech_da.audio.identity import Speech
from speech_da.data.checks import Limits, warn_if_rates_differ
from speech_da.data.dataset import SpeechDataset
from speech_da.data.loaders import PlannedDataModule
from speech_da.data.plan import BatchPlan, Draw, MatchedPlan, Pool, batches_by_duration
from speech_da.manifest import Utterance, require_transcripts
from speech_da.text import Vocabulary

ByAccent = Mapping[str, Sequence[Utterance]]


class Supply(NamedTuple):
    """Clips by domain, which supply `batch_size` of one batch in `every`, from `first_batch` on."""

    rows: ByAccent
    batch_size: int
    first_batch: int = 0
    every: int = 1


class ClipDataModule(PlannedDataModule):
    """Draws each batch from all `supplies`, whose rows it takes as they are. A dev batch holds one domain.

    Training clips of the `narrowband` domains are cut down to a telephone's bandwidth.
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
        telephone: float = 0.0,
        narrowband: Sequence[str] = (),
        disk_cache: str | os.PathLike[str] | None = None,
        match_lengths: bool = False,
        joined: float = 0.0,
    ) -> None:
        self.vocabulary = limits.vocabulary
        self.domains = tuple(dict.fromkeys([*(name for supply in supplies for name in supply.rows), *dev]))
        self.dev_accents = self.labelled_dev = tuple(dev)
        train = [utterance for supply in supplies for utterance in _rows(supply.rows)]
        self._training_rows, self._is_joined, self._utterances = train, bool(joined), [*train, *_rows(dev)]
        domains = [domain for supply in supplies for domain in self._domain_ids(supply.rows)]
        dev_batches = [
            [Draw(start + draw.row) for draw in draws]
            for start, rows in zip(accumulate(map(len, dev.values()), initial=0), dev.values(), strict=False)
            for draws in batches_by_duration([u.duration for u in rows])
        ]
        edges = list(accumulate((len(_rows(supply.rows)) for supply in supplies), initial=0))
        pools = [Pool(range(edges[n], edges[n + 1]), *supply[1:]) for n, supply in enumerate(supplies)]
        super().__init__(
            SpeechDataset(
                train,
                self.vocabulary,
                domains,
                speeds,
                limits.output_frames,
                cache_megabytes,
                telephone=telephone,
                narrowband=[self.domains.index(name) for name in narrowband],
                disk_cache=disk_cache,
                joined=joined,
            ),
            (MatchedPlan if match_lengths else BatchPlan)(pools, [u.duration for u in train], seed),
            SpeechDataset(_rows(dev), self.vocabulary, self._domain_ids(dev), cache_megabytes=cache_megabytes // 4),
            dev_batches,
            workers,
            batches_per_epoch,
        )

    def fingerprint(self) -> str:
        rows = self._utterances  # scores on two dev sets cannot be compared
        digest = hashlib.sha256(array("d", [u.offset for u in rows] + [u.duration for u in rows]))
        for u in rows:
            name = u.audio_filepath.rpartition(os.sep)[2]
            digest.update(f"{name}\0{u.channel}\0{u.text}\0".encode(errors="replace"))
        return digest.hexdigest()

    def trained_on(self, batches: int) -> Speech:
        """What the first `batches` hold, so that a short run on a large corpus reads little of it."""
        rows = self._training_rows
        if not self._is_joined and batches * sum(pool.batch_size for pool in self._plan.pools) < len(rows):
            rows = [rows[draw.row] for index in range(batches) for draw in self._plan.batch(index)]
        return Speech(rows)

    def _domain_ids(self, accents: ByAccent) -> list[int]:
        return [self.domains.index(accent) for accent, rows in accents.items() for _ in rows]


class SpeechDataModule(ClipDataModule):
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
        telephone: float = 0.0,
        disk_cache: str | os.PathLike[str] | None = None,
        match_lengths: bool = False,
        joined: float = 0.0,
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
            telephone=telephone,
            disk_cache=disk_cache,
            match_lengths=match_lengths,
            joined=joined,
        )


def _rows(accents: ByAccent) -> list[Utterance]:
    return [utterance for rows in accents.values() for utterance in rows]
