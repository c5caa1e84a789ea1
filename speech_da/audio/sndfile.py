"""WAV, FLAC, Ogg and their like through libsndfile, which opens them quickly and seeks to the very sample."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Self

import soundfile

from speech_da.audio.reader import Reader, Samples, truncated, undecodable

_MP3_START = re.compile(rb"ID3|\xff[\xe0-\xff]")
_BLOCK_FRAMES = 2**20
_UNKNOWN_FRAMES = 2**62
_UNKNOWN_SIZE = 0x7FFF0000  # a program that writes WAV to a pipe puts about 2 or 4 GB in the header


class SndfileReader(Reader):
    seeks_exactly = True

    def __init__(self, path: Path, file: soundfile.SoundFile, max_seconds: float) -> None:
        frames = file.frames if file.frames < _UNKNOWN_FRAMES else 0
        super().__init__(path, file.samplerate, file.channels, frames, max_seconds)
        self._file, self.format, self.decodes_quickly = file, file.format, file.format != "OGG"
        self._require_within_limit(self.frames)

    @classmethod
    def open(cls, path: Path, max_seconds: float) -> Self | None:
        """None for a format that libsndfile lacks, and for MP3, where it stops at a guess of the length."""
        if _seems_mp3(path):  # merely opening one may print its decoder's notes
            return None
        try:  # as bytes, since soundfile cannot encode a name that is not UTF-8
            file = soundfile.SoundFile(path if os.name == "nt" else os.fsencode(path))
        except (soundfile.LibsndfileError, TypeError):  # TypeError: a .raw file, which has no header
            return None
        if file.format in ("MP3", "RAW"):
            file.close()
            return None
        return cls(path, file, max_seconds)

    def close(self) -> None:
        self._file.close()

    @property
    def can_seek(self) -> bool:
        return bool(self.frames) and self._file.seekable() and not self._file.subtype.startswith("MPEG")

    def count_frames(self) -> int:
        if self._file.format == "FLAC":  # fails if the end is missing
            list(self._blocks(self.frames - 1, 1))
        self.require_whole()
        return self.frames

    def require_whole(self) -> None:
        if self._is_cut_short():
            raise truncated(self.path, self.frames / self.samplerate)

    def _blocks(self, first: int, count: int) -> Iterator[Samples]:
        try:
            if first != self._file.tell():
                self._file.seek(min(first, self.frames))
            while count and len(block := self._file.read(min(count, _BLOCK_FRAMES), "float32", always_2d=True)):
                count -= len(block)
                yield block
        except soundfile.LibsndfileError as error:
            raise undecodable(self.path, error.error_string) from None

    def _is_cut_short(self) -> bool:
        """libsndfile quietly shortens such a file to what is there, and says so only in its log."""
        log = self._file.extra_info
        if self._file.format == "OGG":
            return "lacks an end-of-stream" in log and "Junk after the last page" in log
        if self._file.format == "NIST":
            with self.path.open("rb") as file:
                stated = re.search(rb"sample_count -i (\d+)", file.read(2**14))
            # Some corpora count the samples of all channels together.
            return stated is not None and self.frames < int(stated[1]) != self.frames * self.channels
        sizes = re.search(r"(?:data|SSND|Data Size|riff) +: (\d+) \(should be (\d+)\)", log)
        return sizes is not None and int(sizes[2]) * 1.01 < int(sizes[1]) < _UNKNOWN_SIZE


def _seems_mp3(path: Path) -> bool:
    if path.suffix:
        return path.suffix.lower() == ".mp3"
    with path.open("rb") as file:
        return bool(_MP3_START.match(file.read(3)))
