"""What an open audio file offers, whichever library decodes it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from speech_da.errors import InputError

DURATION_SLACK_SECONDS = 0.5  # manifests round their durations, and MP3 headers misstate theirs
MAX_RECORDING_SECONDS = 24 * 3600

Samples = NDArray[np.float32]


class TooLongError(InputError):
    """The audio is sound, but past a limit."""


class Reader(ABC):
    """`frames` is what the header says, which may be a guess, or 0."""

    decodes_quickly: bool
    seeks_exactly: bool

    def __init__(self, path: Path, samplerate: int, channels: int, frames: int, max_seconds: float) -> None:
        self.path, self.samplerate, self.channels, self.frames = path, samplerate, channels, frames
        self._max_seconds = max_seconds

    @abstractmethod
    def count_frames(self) -> int:
        """What is really there. A file that ends before its header says it should is refused."""

    def blocks(self, start: float, seconds: float) -> Iterator[Samples]:
        """`[frames, channels]` at the file's own rate, for `seconds` or until it ends."""
        count = round(seconds * self.samplerate)
        return self._blocks(round(start * self.samplerate), count) if count else iter(())

    def read(self, start: float, seconds: float) -> Samples:
        """The same in one piece."""
        blocks = list(self.blocks(start, seconds))
        return blocks[0] if len(blocks) == 1 else np.concatenate([np.zeros((0, self.channels), np.float32), *blocks])

    @abstractmethod
    def _blocks(self, first: int, count: int) -> Iterator[Samples]: ...

    def _require_within_limit(self, frames: float) -> None:
        if frames > self._max_seconds * self.samplerate:
            raise too_long(self.path, self._max_seconds)


def too_long(name: Path | str, max_seconds: float) -> TooLongError:
    limit = f"{max_seconds / 3600:g} hours" if max_seconds > 3600 else f"{max_seconds / 60:g} min"
    return TooLongError(f"{name}: is over the limit of {limit} a recording. Cut it up.")


def truncated(path: Path, seconds: float) -> InputError:
    return InputError(f"{path}: is truncated, after {seconds:.2f} s. Copy or download it again.")


def undecodable(path: Path, cause: str | None) -> InputError:
    return InputError(
        f"{path}: cannot be decoded ({str(cause).rstrip('.')}). It is damaged, truncated or not audio: replace it."
    )
