"""Opening audio files of every format, and learning what they really hold."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import NamedTuple, TypeVar

import soundfile

from speech_da.errors import InputError

FFMPEG_SUFFIXES = {".aac", ".m4a", ".mp4", ".webm"}
SUFFIXES = {".aif", ".aiff", ".flac", ".mp3", ".oga", ".ogg", ".opus", ".sph", ".wav", *FFMPEG_SUFFIXES}
DURATION_SLACK_SECONDS = 0.5  # manifests round their durations, and MP3 headers misstate theirs
MAX_RECORDING_SECONDS = 24 * 3600
_BLOCK_FRAMES = 2**20
_UNKNOWN_SIZE = 0x7FFF0000  # a program that writes WAV to a pipe puts about 2 or 4 GB in the header

Item = TypeVar("Item")
Result = TypeVar("Result")


class AudioInfo(NamedTuple):
    rate: int
    channels: int
    seconds: float


@contextmanager
def open_audio(
    path: str | os.PathLike[str], start: float = 0.0, seconds: float = MAX_RECORDING_SECONDS
) -> Iterator[soundfile.SoundFile]:
    """The file, ready to read at `start`. Through ffmpeg, it holds only the `seconds` from there on."""
    path = Path(path)
    if not os.path.isfile(path):  # noqa: PTH113 (Path's own test raises on a name that is too long)
        raise InputError(f"{path}: no such audio file. Check the path.")
    try:
        if path.suffix.lower() in FFMPEG_SUFFIXES:
            with _through_ffmpeg(path, start, seconds) as file:
                yield file
            return
        # As bytes, since soundfile cannot encode a name that is not UTF-8.
        with soundfile.SoundFile(path if os.name == "nt" else os.fsencode(path)) as file:
            if file.frames > MAX_RECORDING_SECONDS * file.samplerate:
                raise InputError(
                    f"{path}: its header gives no length, or one over the limit of {MAX_RECORDING_SECONDS // 3600} "
                    "hours a recording. Convert it to WAV, or cut it up."
                )
            if start:
                file.seek(min(round(start * file.samplerate), file.frames))
            yield file
            if file.format == "MP3" and file.tell() >= file.frames and _mp3_goes_on(path):
                raise InputError(
                    f"{path}: this MP3 has a varying bit rate and no length in its header, so only its first "
                    f"{file.frames / file.samplerate:.1f} s can be read. Convert it to WAV or FLAC."
                )
    except (soundfile.LibsndfileError, TypeError) as error:  # TypeError: a .raw file, which has no header
        raise _undecodable(path, getattr(error, "error_string", "it has no header")) from None


def measure(path: str | os.PathLike[str], file: soundfile.SoundFile) -> AudioInfo:
    """What a newly opened file holds. One that ends before its header says it should is refused."""
    frames = file.frames
    if file.format == "MP3":  # its header may be a guess, so count what decodes
        frames = 0
        while decoded := len(file.read(_BLOCK_FRAMES, dtype="float32")):
            frames += decoded
    elif file.format == "FLAC" and frames:  # fails if the end is missing
        file.seek(frames - 1)
        file.read(1)
    if _cut_short(Path(path), file, frames):
        raise InputError(f"{path}: is truncated, after {frames / file.samplerate:.2f} s. Copy or download it again.")
    if not frames:
        raise InputError(f"{path}: has no samples. Replace it.")
    return AudioInfo(file.samplerate, file.channels, frames / file.samplerate)


def in_threads(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map` for work on many files. Decoders and slow disks let other threads run."""
    with ThreadPool(min(8, os.cpu_count() or 1)) as pool:
        yield from pool.imap(work, items, chunksize=16)


def _cut_short(path: Path, file: soundfile.SoundFile, frames: int) -> bool:
    """libsndfile quietly shortens such a file to what is there, and says so only in its log."""
    match file.format:
        case "MP3":
            return file.frames - frames > DURATION_SLACK_SECONDS * file.samplerate and _mp3_states_length(path)
        case "OGG":
            return "lacks an end-of-stream" in file.extra_info and "Junk after the last page" in file.extra_info
        case "NIST":
            stated = re.search(rb"sample_count -i (\d+)", _first_bytes(path))
            # Some corpora count the samples of all channels together.
            return stated is not None and frames < int(stated[1]) != frames * file.channels
    sizes = re.search(r"(?:data|SSND) : (\d+) \(should be (\d+)\)", file.extra_info)
    return sizes is not None and int(sizes[2]) * 1.01 < int(sizes[1]) < _UNKNOWN_SIZE


def _first_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(2**14)


def _mp3_states_length(path: Path) -> bool:
    return re.search(rb"(Xing|Info)\0\0\0", _first_bytes(path)) is not None


def _mp3_goes_on(path: Path) -> bool:
    """Whether audio is left at the length that libsndfile guessed from the first frame, where it stops."""
    if _mp3_states_length(path):
        return False
    with path.open("rb") as raw, soundfile.SoundFile(raw) as file:
        while len(file.read(_BLOCK_FRAMES, dtype="float32")):
            pass
        return path.stat().st_size - raw.tell() > max(4096, raw.tell() // 50)  # tags may follow the audio


@contextmanager
def _through_ffmpeg(path: Path, start: float, seconds: float) -> Iterator[soundfile.SoundFile]:
    if not (ffmpeg := shutil.which("ffmpeg")):
        raise InputError(
            f"{path}: {path.suffix} audio needs ffmpeg, which is not installed. Install it, or convert the file to WAV."
        )
    # Containers only: a playlist under such a name must not make ffmpeg open other files or addresses.
    command = [ffmpeg, "-nostdin", "-v", "error", "-format_whitelist", "aac,matroska,mov,mp3,ogg,wav"]
    command += ["-ss", f"{start:.6f}"] if start else []
    command += ["-i", f"file:{path}", "-t", f"{seconds:.6f}", "-vn", "-f", "au", "-"]
    with tempfile.TemporaryFile() as decoded:
        run = subprocess.run(command, stdout=decoded, stderr=subprocess.PIPE, text=True, errors="replace")
        if run.returncode or "partial file" in run.stderr:
            raise _undecodable(path, "ffmpeg: " + run.stderr.partition("\n")[0].rpartition("] ")[2])
        decoded.seek(0)
        with soundfile.SoundFile(decoded) as file:
            yield file


def _undecodable(path: Path, cause: str) -> InputError:
    return InputError(
        f"{path}: cannot be decoded ({cause.rstrip('.')}). It is damaged, truncated or in another format: "
        "replace it, or convert it to WAV, FLAC, MP3 or Ogg."
    )
