"""Audio files as 16 kHz mono samples, and checks that a manifest's audio is really there."""

import errno
import logging
import math
import os
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import cache
from itertools import chain
from pathlib import Path

import numpy as np
import soundfile
import soxr

from speech_da.audio.files import AudioInfo, measure, open_audio
from speech_da.audio.listings import is_audio
from speech_da.audio.reader import DURATION_SLACK_SECONDS, Reader
from speech_da.audio.reader import Samples as Samples
from speech_da.audio.scratch import scratch_file
from speech_da.errors import InputError, raise_problems
from speech_da.files import visible_files
from speech_da.manifest import Utterance

log = logging.getLogger(__name__)

SAMPLE_RATE = 16_000
MAX_CLIP_SECONDS = 1800  # a clip passes through the model whole, so this bounds memory
_FULL_CHECK_SECONDS = 10 * 3600
_FULL_CHECK_ROWS = 20_000
_SPOT_CHECK_ROWS = 500
_LARGEST_SAMPLE = 2.0**32  # past this a spectrum may overflow, and spoil the other clips of a batch
_CANCELLED_SHARE = 0.4  # of the power that the mean of unrelated channels keeps


def read_clip(utterance: Utterance) -> Samples:
    """The audio that a manifest row names, at `SAMPLE_RATE`. Returns `[samples]`."""
    return read_audio(utterance.audio_filepath, utterance.offset, utterance.duration, utterance.channel)


def read_audio(
    path: str | os.PathLike[str], offset: float = 0.0, duration: float | None = None, channel: int | None = None
) -> Samples:
    """A file or a part of it, as one channel or the mean of all, at `SAMPLE_RATE`. Returns `[samples]`."""
    _check_length(path, duration or 0)
    with open_audio(path, until=math.inf if duration is None else offset + duration) as file:
        if duration is None and file.frames / file.samplerate - offset > MAX_CLIP_SECONDS:
            _check_length(path, measure(path).seconds - offset)
        check_channel(path, channel, file.channels)
        frames, rate = file.read(offset, MAX_CLIP_SECONDS + 1 if duration is None else duration), file.samplerate
    _check_length(path, len(frames) // rate)
    _check_samples(path, frames)
    samples = one_channel(frames, channel)
    return samples if rate == SAMPLE_RATE else soxr.resample(samples, rate, SAMPLE_RATE)


def sample_blocks(file: Reader, row: Utterance) -> Iterator[Samples]:
    """A row of any length as `[samples]` after `[samples]`, at its file's own rate."""
    check_channel(file.path, row.channel, file.channels)
    blocks = file.blocks(row.offset, row.duration)
    for frames in chain([next(blocks, np.zeros(0, np.float32))], blocks):
        _check_samples(file.path, frames)
        yield one_channel(frames, row.channel)


def one_channel(frames: Samples, channel: int | None = None) -> Samples:
    """From `[frames, channels]`, that channel or the mean of all. One that is wired inverted is turned back first."""
    if channel is not None or frames.shape[1] == 1:
        return np.ascontiguousarray(frames[:, channel or 0])
    mixed, power = frames.mean(axis=1), np.array([each.var() for each in frames.T])
    if not mixed.var() < _CANCELLED_SHARE * power.mean() / len(power):
        return mixed
    leader = frames[:, np.argmax(power > power.max() / 10)]  # the same one from clip to clip, as the loudest is not
    return np.where((leader - leader.mean()) @ frames < 0, -frames, frames).mean(axis=1)


@contextmanager
def seekable(recording: Utterance) -> Iterator[Utterance]:
    """The recording, or a temporary copy of it where seeking in it is slow or inexact."""
    with open_audio(recording.audio_filepath, until=recording.offset + recording.duration) as file:
        seeks_exactly = file.seeks_exactly
    with nullcontext(recording) if seeks_exactly else temporary_copy(recording) as audio:
        yield audio


@contextmanager
def temporary_copy(row: Utterance) -> Iterator[Utterance]:
    """A row's audio as a whole file of its own, with one channel at `SAMPLE_RATE`."""
    with scratch_file() as copy:
        try:
            with (
                open_audio(row.audio_filepath, until=row.offset + row.duration) as file,
                soundfile.SoundFile(copy, "w", SAMPLE_RATE, 1, "FLOAT", format="W64") as out,
            ):
                resampler = soxr.ResampleStream(file.samplerate, SAMPLE_RATE, 1)
                for samples in sample_blocks(file, row):
                    out.write(resampler.resample_chunk(samples))
                out.write(resampler.resample_chunk(np.zeros(0, np.float32), last=True))
                seconds = out.frames / SAMPLE_RATE
        except soundfile.LibsndfileError:  # of writing, and it does not say why
            cause = f"No space left for a decoded copy of {row.audio_filepath} (TMPDIR can name another folder)"
            raise OSError(errno.ENOSPC, cause, tempfile.gettempdir()) from None
        yield replace(row, audio_filepath=str(copy), offset=0.0, duration=seconds, channel=None)


def audio_seconds(path: str | os.PathLike[str]) -> float:
    """A file's length. A truncated or empty file is refused."""
    return measure(path).seconds


def audio_files(folder: Path) -> list[Path]:
    """The audio in a folder and its subfolders, in order of name, less hidden files such as macOS's `._a.wav`."""
    return sorted(filter(is_audio, visible_files(folder)))


def check_audio(utterances: Sequence[Utterance], as_clips: bool = True) -> dict[str, int]:
    """Name every row whose audio is missing, broken or too short. Returns each file's sample rate.

    Each file's header and the end of its last clip are read. Up to ten hours of audio in a lossless
    format, which decodes quickly, is read in full. Past 20,000 rows that would hold up each start for
    minutes, so all files must exist but only a sample is read; the others are given their neighbours' rate.
    Rows that will be read in windows, and not `as_clips`, may have any length.
    """
    if len(utterances) <= _FULL_CHECK_ROWS:
        return _read_files(utterances, sum(u.duration for u in utterances) <= _FULL_CHECK_SECONDS, as_clips)
    sample = {u.accent: u for u in reversed(utterances)}  # each accent's first row, however small the accent
    spaced = utterances[:: len(utterances) // _SPOT_CHECK_ROWS]
    measured = _read_files([*_not_in_their_folders(utterances), *sample.values(), *spaced], False, as_clips)
    log.info(
        "Found the audio of %d rows, and read %d files. `speech-da check` reads all.", len(utterances), len(measured)
    )
    rates: dict[str, int] = {}
    latest: dict[str | None, int] = {}
    for u in utterances:
        rates[u.audio_filepath] = latest[u.accent] = measured.get(u.audio_filepath) or latest[u.accent]
    return rates


def check_bounds(clip: Utterance, audio: AudioInfo, as_clip: bool = True) -> None:
    """Refuse a row that asks for a channel or a time that its file does not have."""
    if as_clip:
        _check_length(clip.audio_filepath, clip.duration)
    check_channel(clip.audio_filepath, clip.channel, audio.channels)
    if _is_past_the_end(clip, audio):
        raise InputError(
            f"{clip.audio_filepath}: holds {audio.seconds:.2f} s, but the row runs to {_end(clip):.2f} s. "
            "Correct its offset and duration, which are in seconds, or replace the file if it was cut short."
        )


def _not_in_their_folders(utterances: Sequence[Utterance]) -> list[Utterance]:
    """Listing each folder once is several times as fast as asking for each file."""

    @cache
    def names(folder: str) -> set[str]:
        try:
            return set(os.listdir(folder))  # noqa: PTH208 (no Path for each file)
        except (OSError, ValueError):
            return set()

    absent = []
    for u in utterances:
        folder, separator, name = u.audio_filepath.rpartition(os.sep)
        if name not in names(folder or separator or os.curdir):
            absent.append(u)
    return absent


def _read_files(utterances: Sequence[Utterance], in_full: bool, as_clips: bool) -> dict[str, int]:
    by_file = defaultdict(list)
    for utterance in utterances:
        by_file[utterance.audio_filepath].append(utterance)
    rates = {}
    problems = []
    for path, clips in by_file.items():
        clip = clips[0]
        try:
            clips.sort(key=_end)
            with open_audio(path, until=_end(clips[-1])) as file:
                audio = AudioInfo(file.samplerate, file.channels, file.frames / file.samplerate)
                if not file.seeks_exactly and any(_is_past_the_end(clip, audio) for clip in clips):
                    audio = measure(path)  # the header was perhaps a guess
                for clip in clips:
                    check_bounds(clip, audio, as_clips)
                _check_decoding(file, min(_end(clip), audio.seconds), in_full and file.decodes_quickly)
                rates[path] = file.samplerate
        except InputError as error:
            problems.append(f"{clip.origin}: {error}" if clip.origin else str(error))
    raise_problems(problems)
    return rates


def _end(clip: Utterance) -> float:
    return clip.offset + clip.duration


def _is_past_the_end(clip: Utterance, audio: AudioInfo) -> bool:
    return clip.offset >= audio.seconds or _end(clip) > audio.seconds + DURATION_SLACK_SECONDS


def _check_decoding(file: Reader, end: float, in_full: bool) -> None:
    """A truncated file's header still promises the whole length, so decode where the audio should end."""
    start = 0 if in_full else max(0, end - DURATION_SLACK_SECONDS)
    blocks = file.blocks(start, end - start)
    for block in chain([next(blocks, np.zeros(0, np.float32))], blocks):
        _check_samples(file.path, block)


def _check_length(path: str | os.PathLike[str], seconds: float) -> None:
    if seconds > MAX_CLIP_SECONDS:
        raise InputError(f"{path}: {seconds:.0f} s is over the limit of {MAX_CLIP_SECONDS} s a clip. Cut it up.")


def check_channel(path: str | os.PathLike[str], channel: int | None, channels: int) -> None:
    if channel is not None and channel not in range(channels):
        raise InputError(f"{path}: has no channel {channel}. It has {channels}, and they count from 0.")


def _check_samples(path: str | os.PathLike[str], samples: Samples) -> None:
    if not len(samples):
        raise InputError(f"{path}: has no samples where audio is expected. It is empty or cut short: replace it.")
    if not np.abs(samples).max() < _LARGEST_SAMPLE:
        raise InputError(f"{path}: has samples that are not finite numbers, or too large to be sound. Replace it.")
