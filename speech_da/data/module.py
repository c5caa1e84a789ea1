"""The Lightning data modules for speech."""

import hashlib
import os
from array import array
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from speech_da.audio.clips import check_audio
from speech_da.audio.identity import Speech
from speech_da.data.checks import Limits, warn_if_rates_differ
from speech_da.data.dataset import SpeechDataset
from speech_da.data.loaders import PlannedDataModule, spans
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

    Training clips of the `narrowband` domains are cut down to a telephone's bandwidth. `reading` is for their
    `SpeechDataset`.
    """

    def __init__(
        self,
        supplies: Sequence[Supply],
        dev: ByAccent,
        limits: Limits,
        *,
        workers: int = 0,
        cache_megabytes: int = 512,
        batches_per_epoch: int | None = None,
        seed: int = 0,
        narrowband: Sequence[str] = (),
        match_lengths: bool = False,
        **reading: Any,
    ) -> None:
        self.vocabulary, self.labelled_dev, self._is_joined = limits.vocabulary, tuple(dev), bool(reading.get("joined"))
        self.domains = tuple(dict.fromkeys([*(name for supply in supplies for name in supply.rows), *dev]))
        train = [utterance for supply in supplies for utterance in _rows(supply.rows)]
        domains = [domain for supply in supplies for domain in self._domain_ids(supply.rows)]
        dev_batches = [
            [Draw(span[draw.row]) for draw in draws]
            for span, rows in zip(spans(map(len, dev.values())), dev.values(), strict=True)
            for draws in batches_by_duration([u.duration for u in rows])
        ]
        places = spans(len(_rows(supply.rows)) for supply in supplies)
        pools = [Pool(span, *supply[1:]) for span, supply in zip(places, supplies, strict=True)]
        plan = (MatchedPlan if match_lengths else BatchPlan)(pools, [u.duration for u in train], seed)
        reading |= {"output_frames": limits.output_frames, "narrowband": list(map(self.domains.index, narrowband))}
        train_set = SpeechDataset(train, self.vocabulary, domains, cache_megabytes=cache_megabytes, **reading)
        dev_set = SpeechDataset(
            _rows(dev), self.vocabulary, self._domain_ids(dev), cache_megabytes=cache_megabytes // 4
        )
        super().__init__(train_set, plan, dev_set, dev_batches, workers, batches_per_epoch)

    def fingerprint(self) -> str:
        rows = [*self.train_set.utterances, *self.dev_set.utterances]  # scores on two dev sets cannot be compared
        digest = hashlib.sha256(array("d", [u.offset for u in rows] + [u.duration for u in rows]))
        for u in rows:
            name = u.audio_filepath.rpartition(os.sep)[2]
            digest.update(f"{name}\0{u.channel}\0{u.text}\0".encode(errors="replace"))
        return digest.hexdigest()

    def trained_on(self, batches: int) -> Speech:
        """What the first `batches` hold, so that a short run on a large corpus reads little of it."""
        rows = self.train_set.utterances
        if not self._is_joined and batches * sum(pool.batch_size for pool in self._plan.pools) < len(rows):
            rows = [rows[draw.row] for index in range(batches) for draw in self._plan.batch(index)]
        return Speech(rows)

    def _domain_ids(self, accents: ByAccent) -> list[int]:
        return [self.domains.index(accent) for accent, rows in accents.items() for _ in rows]


class SpeechDataModule(ClipDataModule):
    """Batches of transcribed `source` clips and untranscribed `target` clips, and transcribed `dev` clips.

    All audio is checked on construction, and target text is dropped there, so it cannot reach a loss. Give
    the encoder's `output_frames` (samples to frames) to have clips that are too short for their text left out.
    `feeding` is for `ClipDataModule`.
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
        output_frames: Callable[[int], int] | None = None,
        max_seconds: float = 40.0,
        **feeding: Any,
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
        super().__init__(supplies, dev, limits, **feeding)


def _rows(accents: ByAccent) -> list[Utterance]:
    return [utterance for rows in accents.values() for utterance in rows]
