"""Audio files as 16 kHz mono samples, and checks that a manifest's audio is really there."""

import logging
import os
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

from speech_da.audio.files import DURATION_SLACK_SECONDS, FFMPEG_SUFFIXES, SUFFIXES, AudioInfo, measure, open_audio
from speech_da.errors import InputError, raise_problems
from speech_da.files import visible_files
from speech_da.manifest import Utterance

log = logging.getLogger(__name__)

SAMPLE_RATE = 16_000
MAX_CLIP_SECONDS = 1800  # a clip passes through the model whole, so this bounds memory
_FULL_CHECK_SECONDS = 10 * 3600
_FULL_CHECK_ROWS = 20_000
_SPOT_CHECK_ROWS = 500

Samples = NDArray[np.float32]


def read_clip(utterance: Utterance) -> Samples:
    """The audio that a manifest row names, at `SAMPLE_RATE`. Returns `[samples]`."""
    return read_audio(utterance.audio_filepath, utterance.offset, utterance.duration, utterance.channel)


def read_audio(
    path: str | os.PathLike[str], offset: float = 0.0, duration: float | None = None, channel: int | None = None
) -> Samples:
    """A file or a part of it, as one channel or the mean of all, at `SAMPLE_RATE`. Returns `[samples]`."""
    _check_length(path, duration or 0)
    with open_audio(path, offset, (duration or MAX_CLIP_SECONDS) + 1) as file:
        rate = file.samplerate
        samples = read_samples(path, file, duration, channel)
    return samples if rate == SAMPLE_RATE else soxr.resample(samples, rate, SAMPLE_RATE)


def read_samples(
    path: str | os.PathLike[str], file: soundfile.SoundFile, seconds: float | None, channel: int | None
) -> Samples:
    """The next `seconds` of an open file, or the rest of it, at its own rate. Returns `[samples]`."""
    _check_length(path, (file.frames - file.tell()) / file.samplerate if seconds is None else seconds)
    _check_channel(path, channel, file.channels)
    frames = file.read(-1 if seconds is None else round(seconds * file.samplerate), dtype="float32", always_2d=True)
    _check_samples(path, frames)
    return _one_channel(frames, channel)


@contextmanager
def seekable(recording: Utterance) -> Iterator[Utterance]:
    """The recording, or a temporary 16 kHz copy of it where each seek would decode from the file's start."""
    path = recording.audio_filepath
    if Path(path).suffix.lower() not in (".mp3", *FFMPEG_SUFFIXES):
        yield recording
        return
    with tempfile.TemporaryDirectory(prefix="speech-da-") as folder:
        with (
            open_audio(path, recording.offset, recording.duration + 1) as file,
            soundfile.SoundFile(copy := Path(folder, "copy.w64"), "w", SAMPLE_RATE, 1, "FLOAT") as out,
        ):
            _check_channel(path, recording.channel, file.channels)
            resampler, left = soxr.ResampleStream(file.samplerate, SAMPLE_RATE, 1), recording.duration * file.samplerate
            while len(frames := file.read(min(round(left), 2**20), dtype="float32", always_2d=True)):
                out.write(resampler.resample_chunk(_one_channel(frames, recording.channel)))
                left = max(0, left - len(frames))
            out.write(resampler.resample_chunk(np.zeros(0, np.float32), last=True))
            seconds = out.frames / SAMPLE_RATE
        yield replace(recording, audio_filepath=str(copy), offset=0.0, duration=seconds, channel=None)


def audio_seconds(path: str | os.PathLike[str]) -> float:
    """A file's length. A truncated or empty file is refused."""
    with open_audio(path) as file:
        return measure(path, file).seconds


def audio_files(folder: Path) -> list[Path]:
    """The audio in a folder and its subfolders, in order of name, less hidden files such as macOS's `._a.wav`."""
    return sorted(path for path in visible_files(folder) if path.suffix.lower() in SUFFIXES)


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
    _check_channel(clip.audio_filepath, clip.channel, audio.channels)
    end = clip.offset + clip.duration
    if clip.offset >= audio.seconds or end > audio.seconds + DURATION_SLACK_SECONDS:
        raise InputError(
            f"{clip.audio_filepath}: holds {audio.seconds:.2f} s, but the row runs to {end:.2f} s. "
            "Correct its offset and duration, which are in seconds, or replace the file if it was cut short."
        )


def _one_channel(frames: Samples, channel: int | None) -> Samples:
    return frames.mean(axis=1) if channel is None else np.ascontiguousarray(frames[:, channel])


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
            with open_audio(path) as file:
                header = AudioInfo(file.samplerate, file.channels, file.frames / file.samplerate)
                for clip in sorted(clips, key=lambda clip: clip.offset + clip.duration):
                    check_bounds(clip, header, as_clips)
                _check_decoding(file, clip, in_full and file.format not in ("OGG", "MP3"))
                rates[path] = file.samplerate
        except InputError as error:
            problems.append(f"{clip.origin}: {error}" if clip.origin else str(error))
    raise_problems(problems)
    return rates


def _check_decoding(file: soundfile.SoundFile, last: Utterance, in_full: bool) -> None:
    """A truncated file's header still promises the whole length, so decode where the audio should end."""
    end = min(round((last.offset + last.duration) * file.samplerate), file.frames)
    start = 0 if in_full else max(0, end - round(DURATION_SLACK_SECONDS * file.samplerate))
    file.seek(start)
    _check_samples(last.audio_filepath, file.read(min(end - start, 2**20), dtype="float32"))
    while file.tell() < end and len(block := file.read(min(end - file.tell(), 2**20), dtype="float32")):
        _check_samples(last.audio_filepath, block)


def _check_length(path: str | os.PathLike[str], seconds: float) -> None:
    if seconds > MAX_CLIP_SECONDS:
        raise InputError(f"{path}: {seconds:.0f} s is over the limit of {MAX_CLIP_SECONDS} s a clip. Cut it up.")


def _check_channel(path: str | os.PathLike[str], channel: int | None, channels: int) -> None:
    if channel is not None and channel >= channels:
        raise InputError(f"{path}: has no channel {channel}. It has {channels}, and they count from 0.")


def _check_samples(path: str | os.PathLike[str], samples: Samples) -> None:
    if not len(samples):
        raise InputError(f"{path}: has no samples where audio is expected. It is empty or cut short: replace it.")
    if not np.isfinite(samples).all():
        raise InputError(f"{path}: has samples that are not finite numbers. Replace it.")
