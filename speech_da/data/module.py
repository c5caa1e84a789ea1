"""The Lightning data module for speech."""

import hashlib
import logging
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from pytorch_lightning import LightningDataModule
from torch.utils.data import DataLoader

from speech_da.audio import SAMPLE_RATE, check_audio
from speech_da.batch import Batch
from speech_da.data.dataset import SpeechDataset, frames_needed
from speech_da.data.plan import BatchPlan, PlanSampler, Pool, batches_by_duration
from speech_da.errors import InputError, bullet_list
from speech_da.manifest import Utterance, require_transcripts
from speech_da.text import Vocabulary, describe_characters

log = logging.getLogger(__name__)

ByAccent = Mapping[str, Sequence[Utterance]]


class SpeechDataModule(LightningDataModule):
    """Batches of transcribed `source` clips and untranscribed `target` clips, and transcribed `dev` clips.

    All audio is checked on construction, and target text is dropped there, so it cannot reach a loss.
    Batch sizes are totals over all devices. The module shares batches among ranks itself: under DDP, pass
    `use_distributed_sampler=False` to the Trainer. Give the encoder's `output_frames` (samples to frames)
    to have clips that are too short for their text left out. An epoch is by default one pass over the source.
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
        super().__init__()
        self.vocabulary = vocabulary or Vocabulary()
        self._output_frames, self._max_seconds, self._workers = output_frames, max_seconds, workers
        target = {accent: [replace(u, text=None) for u in rows] for accent, rows in (target or {}).items()}
        dev = dev or {}
        self.domains = tuple(dict.fromkeys([*source, *target, *dev]))
        self.dev_accents = tuple(dev)
        self._check(_rows(source), _rows(target), _rows(dev))
        source = {accent: self._trainable(accent, rows) for accent, rows in source.items()}
        target = {accent: self._trainable(accent, rows) for accent, rows in target.items()}

        train = _rows(source) + _rows(target)
        domains = self._domain_ids(source) + self._domain_ids(target)
        self._train = SpeechDataset(train, self.vocabulary, domains, speeds, output_frames, cache_megabytes)
        self._dev = SpeechDataset(
            _rows(dev), self.vocabulary, self._domain_ids(dev), cache_megabytes=cache_megabytes // 4
        )
        transcribed = len(_rows(source))
        self._pools = [Pool(range(transcribed), batch_size)]
        if target:
            self._pools.append(
                Pool(range(transcribed, len(train)), target_batch_size or batch_size, source_only_batches)
            )
        self._plan = BatchPlan(self._pools, [u.duration for u in train], seed)
        self._batches_per_epoch = batches_per_epoch or math.ceil(transcribed / batch_size)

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
        batches = batches_by_duration([u.duration for u in self._dev.utterances])
        if not batches:
            return []
        # Ranks with unequal numbers of batches hang. A repeat fills the gap, and is dropped by name.
        batches += [batches[0][:1]] * (-len(batches) % world_size)
        return DataLoader(self._dev, batch_size=None, sampler=batches[rank::world_size], num_workers=self._workers)

    def fingerprint(self) -> str:
        """Changes when the training rows do, but not when the corpus moves to another folder."""
        digest = hashlib.sha256()
        for u in self._train.utterances:
            digest.update(repr((Path(u.audio_filepath).name, u.offset, u.duration, u.text)).encode())
        return digest.hexdigest()

    def _placement(self) -> tuple[int, int]:
        return (self.trainer.global_rank, self.trainer.world_size) if self.trainer else (0, 1)

    def _position(self) -> int:
        return self.trainer.global_step * self.trainer.accumulate_grad_batches if self.trainer else 0

    def _domain_ids(self, accents: ByAccent) -> list[int]:
        return [self.domains.index(accent) for accent, rows in accents.items() for _ in rows]

    def _check(self, source: list[Utterance], target: list[Utterance], dev: list[Utterance]) -> None:
        require_transcripts(source, "a source accent")
        require_transcripts(dev, "validation")
        rates = check_audio(source + target + dev)
        source_rates, target_rates = ({rates[u.audio_filepath] for u in rows} for rows in (source, target))
        if target and source_rates != target_rates:
            log.warning(
                "Source audio is sampled at %s Hz and target audio at %s Hz. A discriminator can tell them apart "
                "by bandwidth instead of accent; consider converting both to the lowest rate.",
                sorted(source_rates),
                sorted(target_rates),
            )
        if unknown := self.vocabulary.unknown_characters(u.text or "" for u in source):
            log.warning(
                "In the source transcripts, %s. Training ignores them; spell out numbers and symbols.",
                describe_characters(unknown),
            )

    def _trainable(self, accent: str, utterances: Sequence[Utterance]) -> list[Utterance]:
        kept, left_out = [], []
        for utterance in utterances:
            if reason := self._why_untrainable(utterance):
                left_out.append(f"{utterance.name}: {reason}")
            else:
                kept.append(utterance)
        if not kept:
            raise InputError(f"No {accent} clip can be trained on.{bullet_list(left_out)}")
        if left_out:
            log.warning(
                "Leaving out %d of %d %s clips:%s", len(left_out), len(utterances), accent, bullet_list(left_out)
            )
        return kept

    def _why_untrainable(self, utterance: Utterance) -> str | None:
        if utterance.duration > self._max_seconds:
            return f"longer than {self._max_seconds:g} s; cut it up or raise data.max_seconds"
        if utterance.text and self._output_frames:
            frames = self._output_frames(round(utterance.duration * SAMPLE_RATE))
            needed = frames_needed(self.vocabulary.encode(utterance.text))
            if frames < needed:
                return f"too short for its transcript ({frames} frames, and CTC needs {needed})"
        return None


def _rows(accents: ByAccent) -> list[Utterance]:
    return [utterance for rows in accents.values() for utterance in rows]
