"""Audio files as 16 kHz mono samples, and checks that a manifest's audio is really there."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

from speech_da.errors import InputError, raise_problems
from speech_da.manifest import Utterance

SAMPLE_RATE = 16_000
MAX_CLIP_SECONDS = 1800  # a clip passes through the model whole, so this bounds memory
_DURATION_SLACK_SECONDS = 0.5  # manifests round their durations, and MP3 headers misstate theirs
_FULL_CHECK_SECONDS = 10 * 3600
_SUFFIXES = {".aif", ".aiff", ".flac", ".m4a", ".mp3", ".oga", ".ogg", ".opus", ".sph", ".wav", ".webm"}

Samples = NDArray[np.float32]


def read_clip(utterance: Utterance) -> Samples:
    """The audio that a manifest row names, at `SAMPLE_RATE`. Returns `[samples]`."""
    return read_audio(utterance.audio_filepath, utterance.offset, utterance.duration, utterance.channel)


def read_audio(
    path: str | os.PathLike[str], offset: float = 0.0, duration: float | None = None, channel: int | None = None
) -> Samples:
    """A file or a part of it, as one channel or the mean of all, at `SAMPLE_RATE`. Returns `[samples]`."""
    with _open(path) as file:
        rate = file.samplerate
        _check_length(path, file.frames / rate - offset if duration is None else duration)
        _check_channel(path, channel, file.channels)
        if offset:
            file.seek(round(offset * rate))
        frames = -1 if duration is None else round(duration * rate)
        samples = file.read(frames, dtype="float32", always_2d=True)
    samples = samples.mean(axis=1) if channel is None else np.ascontiguousarray(samples[:, channel])
    _check_samples(path, samples)
    # librosa's own resampler, called directly: librosa compiles for many seconds on first use.
    return samples if rate == SAMPLE_RATE else soxr.resample(samples, rate, SAMPLE_RATE)


def audio_seconds(path: str | os.PathLike[str]) -> float:
    """A file's length, as its header states it."""
    with _open(path) as file:
        return file.frames / file.samplerate


def audio_files(folder: Path) -> list[Path]:
    """The audio in a folder and its subfolders, in order of name, less hidden files such as macOS's `._a.wav`."""
    return sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in _SUFFIXES and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )


def check_audio(utterances: Sequence[Utterance]) -> dict[str, int]:
    """Name every row whose audio is missing, broken or too short. Returns each file's sample rate.

    Each file's header and the end of its last clip are read. Up to ten hours of audio in a lossless
    format, which decodes quickly, is read in full.
    """
    by_file = defaultdict(list)
    for utterance in utterances:
        by_file[utterance.audio_filepath].append(utterance)
    in_full = sum(utterance.duration for utterance in utterances) <= _FULL_CHECK_SECONDS
    rates = {}
    problems = []
    for path, clips in by_file.items():
        clip = clips[0]
        try:
            with _open(path) as file:
                for clip in sorted(clips, key=lambda clip: clip.offset + clip.duration):
                    _check_bounds(file, clip)
                _check_decoding(file, clip, in_full and file.format not in ("OGG", "MP3"))
                rates[path] = file.samplerate
        except InputError as error:
            problems.append(f"{clip.origin}: {error}" if clip.origin else str(error))
    raise_problems(problems)
    return rates


@contextmanager
def _open(path: str | os.PathLike[str]) -> Iterator[soundfile.SoundFile]:
    if not Path(path).is_file():
        raise InputError(f"{path}: no such audio file. Check the path.")
    try:
        with soundfile.SoundFile(path) as file:
            yield file
    except (soundfile.LibsndfileError, TypeError) as error:  # TypeError: a .raw file, which has no header
        cause = getattr(error, "error_string", "it has no header").rstrip(".")
        raise InputError(
            f"{path}: cannot be decoded ({cause}). Replace it, or convert it to WAV, FLAC, MP3 or Ogg."
        ) from None


def _check_bounds(file: soundfile.SoundFile, clip: Utterance) -> None:
    _check_length(clip.audio_filepath, clip.duration)
    _check_channel(clip.audio_filepath, clip.channel, file.channels)
    seconds, end = file.frames / file.samplerate, clip.offset + clip.duration
    if clip.offset >= seconds or end > seconds + _DURATION_SLACK_SECONDS:
        raise InputError(
            f"{clip.audio_filepath}: holds {seconds:.2f} s, but the row runs to {end:.2f} s. "
            "Correct its offset and duration, which are in seconds, or replace the file if it was cut short."
        )


def _check_decoding(file: soundfile.SoundFile, last: Utterance, in_full: bool) -> None:
    """A truncated file's header still promises the whole length, so decode where the audio should end."""
    end = min(round((last.offset + last.duration) * file.samplerate), file.frames)
    start = 0 if in_full else max(0, end - round(_DURATION_SLACK_SECONDS * file.samplerate))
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
