"""Reads clips when a batch asks for them."""

import operator
import os
import random
from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Container, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import torch
import torchaudio
from torch import Tensor
from torch.nn import functional as F
from torch.utils.data import Dataset

from speech_da.audio.clips import SAMPLE_RATE, read_clip
from speech_da.audio.telephone import band_limited, through_telephone
from speech_da.batch import Batch, Voice
from speech_da.data.disk_cache import read_through_cache
from speech_da.data.plan import Draw
from speech_da.manifest import Utterance
from speech_da.text import Vocabulary

# CPU kernels are compiled and kept for each input shape, so batches are padded to a few lengths.
_PAD_TO_SAMPLES = 1920
_LONGEST_PAUSE = 0.5  # seconds, before each of two joined clips
_CLOSING_PAUSE = 0.25  # gives CTC frames for the space between their texts, at any stride


def frames_needed(labels: Sequence[int]) -> int:
    """CTC needs a frame for each label and a blank between equal neighbours."""
    return len(labels) + sum(map(operator.eq, labels, labels[1:]))


class SpeechDataset(Dataset[Batch]):
    """Maps a list of draws to a `Batch`. A row is labelled if its utterance has text.

    Decoded clips are kept until `cache_megabytes` is full; a shuffled pass gains nothing from eviction.
    A share `telephone` of the augmented draws goes through a telephone line. The `narrowband` domains always have
    its bandwidth. A share `joined` is followed by another clip of its domain, with pauses, as in a recording.
    """

    def __init__(
        self,
        utterances: Sequence[Utterance],
        vocabulary: Vocabulary,
        domains: Sequence[int] | None = None,
        speeds: Sequence[float] = (1.0,),
        output_frames: Callable[[int], int] | None = None,
        cache_megabytes: int = 0,
        *,
        telephone: float = 0.0,
        narrowband: Container[int] = (),
        disk_cache: str | os.PathLike[str] | None = None,
        joined: float = 0.0,
    ) -> None:
        self.utterances, self._vocabulary = utterances, vocabulary
        self._domains = domains or [0] * len(utterances)
        self._speeds, self._frame_starts = speeds, None
        if output_frames and any(speed != 1 for speed in speeds):
            # Not the function itself, which would take its whole model along to each spawned worker.
            seconds = max((u.duration for u in utterances), default=0) / min(speeds) + 1
            self._frame_starts = _frame_starts(output_frames, round(seconds * SAMPLE_RATE))
        self._telephone, self._narrowband = telephone, narrowband
        self._joined, self._alike = joined, defaultdict[tuple[int, bool], list[int]](list)
        for row in range(len(utterances) if joined else 0):
            self._alike[self._kind(row)].append(row)
        self._disk_cache = Path(disk_cache).expanduser() if disk_cache else None
        self._cache: dict[int, Tensor] = {}
        self._cache_bytes_left = cache_megabytes * 2**20

    def __getitem__(self, draws: Sequence[Draw]) -> Batch:
        utterances = [self.utterances[draw.row] for draw in draws]
        clean, texts = zip(*map(self._drawn, draws), strict=True)
        targets = [None if text is None else self._vocabulary.encode(text) for text in texts]
        waveforms = list(map(self._perturbed, clean, draws, targets))
        batch = Batch.from_rows(waveforms, targets, [self._domains[draw.row] for draw in draws])
        return replace(
            batch,
            inputs=F.pad(batch.inputs, (0, -batch.inputs.shape[1] % _PAD_TO_SAMPLES)),
            names=[
                u.name if u.origin else f"row {draw.row + 1} ({u.name})"
                for draw, u in zip(draws, utterances, strict=True)
            ],
            references=[text or "" for text in texts],
            voices=[Voice(u.accent, u.speaker) for u in utterances],
            seeds=[draw.seed for draw in draws if draw.seed is not None],
            clean_inputs=clean if any(map(operator.is_not, clean, waveforms)) else (),
        )

    def _kind(self, row: int) -> tuple[int, bool]:
        return self._domains[row], self.utterances[row].text is None

    def _drawn(self, draw: Draw) -> tuple[Tensor, str | None]:
        text = self.utterances[draw.row].text
        if draw.seed is None or not self._joined or (chance := random.Random(draw.seed + 1)).random() >= self._joined:
            return self._read(draw.row), text
        other = chance.choice(self._alike[self._kind(draw.row)])
        pauses = [max(0, chance.uniform(-1, 1)) * _LONGEST_PAUSE for _ in range(2)]  # half of them are none
        before, between, after = (torch.zeros(round(pause * SAMPLE_RATE)) for pause in (*pauses, _CLOSING_PAUSE))
        waveform = torch.cat([before, self._read(draw.row), between, self._read(other), after])
        return waveform, None if text is None else f"{text} {self.utterances[other].text}"

    def _perturbed(self, waveform: Tensor, draw: Draw, target: list[int] | None) -> Tensor:
        if draw.seed is None:
            return waveform
        speed = self._speeds[(draw.seed if draw.batch_seed is None else draw.batch_seed) % len(self._speeds)]
        if speed != 1:
            played = _resampler(speed)(waveform)
            if self._frame_starts is None or bisect(self._frame_starts, len(played)) >= frames_needed(target or ()):
                waveform = played
        if self._telephone and random.Random(draw.seed).random() < self._telephone:
            return torch.from_numpy(through_telephone(waveform.numpy()))
        return waveform

    def _read(self, row: int) -> Tensor:
        if row in self._cache:
            return self._cache[row]
        utterance = self.utterances[row]
        samples = read_through_cache(utterance, self._disk_cache) if self._disk_cache else read_clip(utterance)
        waveform = torch.from_numpy(band_limited(samples) if self._domains[row] in self._narrowband else samples)
        # A file may be a little shorter than its row says. The row's length is what was checked against CTC.
        waveform = F.pad(waveform, (0, max(0, round(utterance.duration * SAMPLE_RATE) - len(waveform))))
        if waveform.nbytes <= self._cache_bytes_left:
            self._cache[row] = waveform
            self._cache_bytes_left -= waveform.nbytes
        return waveform


def _frame_starts(output_frames: Callable[[int], int], most_samples: int) -> list[int]:
    """The fewest samples that give one frame, two frames, and so on."""
    lengths = range(most_samples + 1)
    return [bisect(lengths, frames, key=output_frames) for frames in range(output_frames(most_samples))]


@cache
def _resampler(speed: float) -> torchaudio.transforms.Resample:
    """Changes tempo and pitch together, as a tape played faster does (Ko et al. 2015)."""
    return torchaudio.transforms.Resample(round(100 * speed), 100)
