"""Whatever a program may give as audio: a path, bytes, an open file, or an array with its rate."""

import io
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Real
from pathlib import Path
from typing import IO, Any, Protocol

import soundfile

from speech_da.audio.arrays import Buffer, checked_rate, is_array, samples_of
from speech_da.audio.clips import SAMPLE_RATE
from speech_da.audio.reader import Samples
from speech_da.audio.scratch import scratch_file
from speech_da.errors import InputError


class Array(Protocol):
    def __array__(self) -> Any: ...


Audio = str | os.PathLike[str] | Buffer | IO[bytes] | Array | tuple[Array, int]


def is_several(audio: object) -> bool:
    return isinstance(audio, list) or (isinstance(audio, tuple) and not _array_and_rate(audio))


@contextmanager
def opened(audio: Any, sample_rate: int | None, channel: int | None, name: str) -> Iterator[str | Samples]:
    """A file's path, or an array's `[samples]` of that `channel` at `SAMPLE_RATE`. Messages call it `name`."""
    array, rate = _array_and_rate(audio) or (audio, sample_rate)
    if is_array(array):
        if rate is None:
            raise InputError(f"{name}: an array does not say its rate. Add it, as in sample_rate=16000.")
        yield samples_of(array, checked_rate(rate), channel, name)
    elif isinstance(audio, str | os.PathLike):
        yield str(audio) if isinstance(audio, str) else os.fspath(audio)
    elif isinstance(audio, Buffer) or hasattr(audio, "read"):
        try:
            with as_file(io.BytesIO(audio) if isinstance(audio, Buffer) else audio, name) as path:
                yield str(path)
        except InputError as error:
            if sample_rate and "cannot be decoded" in str(error):
                raise InputError(f'{error} Give bare samples as an array: numpy.frombuffer(data, "int16").') from None
            raise
    else:
        raise InputError(
            f"{name}: is of type {type(audio).__name__}. "
            "Give a path, a file's bytes, an open file, a NumPy array or a tensor, or a list of these."
        )


@contextmanager
def as_file(file: IO[bytes], name: str) -> Iterator[Path]:
    """A temporary copy of what is left to read. Its own name, which may be anybody's choice, is never opened."""
    if isinstance(file, io.TextIOBase) or getattr(file, "closed", False):
        raise InputError(f'{name}: is closed, or open as text. Open it with "rb".')
    if not (start := file.read(4)):
        raise InputError(f"{name}: is empty, or has been read to its end. Give a file with audio, from its start.")
    with _temporary(name) as path:
        with path.open("wb") as copy:
            copy.write(start)
            shutil.copyfileobj(file, copy)
        yield path


@contextmanager
def written(samples: Samples, name: str) -> Iterator[Path]:
    """A temporary file of `[samples]` at `SAMPLE_RATE`."""
    with _temporary(name) as path:
        soundfile.write(path, samples, SAMPLE_RATE, "FLOAT", format="W64")
        yield path


@contextmanager
def _temporary(name: str) -> Iterator[Path]:
    with scratch_file() as path:
        try:
            yield path
        except InputError as error:
            raise type(error)(str(error).replace(str(path), name)) from None


def _array_and_rate(audio: object) -> tuple[Any, Any] | None:
    """soundfile and librosa return the samples first, and SciPy and Gradio the rate."""
    if isinstance(audio, tuple) and len(audio) == 2:
        for array, rate in (audio, audio[::-1]):
            if is_array(array) and isinstance(rate, Real):
                return array, rate
    return None
