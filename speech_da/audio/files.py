"""Opening audio files of every format, and learning what they really hold."""

import math
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import NamedTuple, TypeVar

from speech_da.audio.layout import joined_files, overruns_header, require_one_uncompressed
from speech_da.audio.reader import DURATION_SLACK_SECONDS as DURATION_SLACK_SECONDS
from speech_da.audio.reader import MAX_RECORDING_SECONDS, Reader
from speech_da.audio.sndfile import SndfileReader
from speech_da.audio.versions import until_it_changes
from speech_da.errors import InputError

# A file under such a name is meant as audio, so it is an error if it holds none.
# A listing that leaves out suffixes gets the first that exists, so new ones go last.
_NAMES = """aac aif aiff flac m4a mp3 mp4 oga ogg opus sph wav webm
3ga 3gp ac3 aifc amr ape asf au avi awb caf dss flv gsm m4b m4v mka mkv mov mp2 mpeg mpg spx w64 wma wmv wv"""
SUFFIXES = tuple(f".{name}" for name in _NAMES.split())

Item = TypeVar("Item")
Result = TypeVar("Result")


class AudioInfo(NamedTuple):
    rate: int
    channels: int
    seconds: float


@contextmanager
def open_audio(
    path: str | os.PathLike[str], until: float = math.inf, max_seconds: float = MAX_RECORDING_SECONDS
) -> Iterator[Reader]:
    """Through libsndfile where that reads it rightly, and otherwise through FFmpeg.

    A caller that reads no further than the time `until` spares a search of the file for more than its header states.
    With 0, nothing is searched, and the reader is good only for the file's form and its first samples.
    A file of over `max_seconds` is refused by its header if that states a length, and otherwise by `count_frames`.
    """
    path = Path(path)
    if not os.path.isfile(path):  # noqa: PTH113 (Path's own test raises on a name that is too long)
        raise InputError(f"{path}: no such audio file. Check the path.")
    if not os.access(path, os.R_OK):
        raise InputError(f"{path}: cannot be read (permission denied). Change its permissions.")
    if not path.stat().st_size:
        raise InputError(f"{path}: is empty, so it cannot be decoded. Replace it.")
    if reader := SndfileReader.open(path, max_seconds):
        with closing(reader):
            if reader.can_seek and (not until or _reads_rightly(reader, until)):
                yield reader
                return
            reader.require_whole()
    if until:
        require_one_uncompressed(path)

    from speech_da.audio.ffmpeg import open_ffmpeg  # slow to import, and many corpora never need it

    with open_ffmpeg(path, max_seconds, joined_files(path) if until else ()) as file:
        yield file


def _reads_rightly(reader: SndfileReader, until: float) -> bool:
    """libsndfile stops at the length in a header, and closes up the gaps in an Ogg stream."""
    if reader.format in ("FLAC", "OGG") and joined_files(reader.path):
        return False
    if reader.format == "OGG":
        from speech_da.audio.ffmpeg import has_gaps

        return not has_gaps(reader.path)
    if until <= (reader.frames + 1) / reader.samplerate:
        return True
    require_one_uncompressed(reader.path)
    return not overruns_header(reader.path)


@until_it_changes(256)  # a recording is asked about for each of its channels and rows
def measure(path: str | os.PathLike[str]) -> AudioInfo:
    """What a file holds, which may take decoding it. A truncated or empty file is refused."""
    with open_audio(path) as file:
        if not (frames := file.count_frames()):
            raise InputError(f"{path}: has no samples. Replace it.")
        return AudioInfo(file.samplerate, file.channels, frames / file.samplerate)


def glance_at(path: str | os.PathLike[str]) -> AudioInfo:
    """What the header says, if it gives a length."""
    with open_audio(path) as file:
        return (
            AudioInfo(file.samplerate, file.channels, file.frames / file.samplerate) if file.frames else measure(path)
        )


def in_threads(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map` for work on many files. Decoders and slow disks let other threads run."""
    with ThreadPool(min(8, os.cpu_count() or 1)) as pool:
        yield from pool.imap(work, items, chunksize=16)
