"""Audio from a pipe, as it arrives."""

import queue
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import BinaryIO, NamedTuple

from speech_da.audio.reader import Samples
from speech_da.errors import InputError

_CHUNK_BYTES, _CHUNKS_AHEAD = 4096, 4096
_POLL_SECONDS = 0.1


class LiveAudio(NamedTuple):
    """Each piece is `[frames, channels]`, or the bytes of 16-bit mono samples."""

    rate: int
    channels: int
    pieces: Iterator[Samples] | Iterator[bytes]


class Pipe:
    """Reads up to 16 MB ahead in a thread, since a microphone drops what is not taken while the model loads or runs."""

    def __init__(self, file: BinaryIO) -> None:
        self._chunks: queue.Queue[bytes] = queue.Queue(_CHUNKS_AHEAD)
        self._unread, self._has_ended = b"", False
        # Python cannot exit while a thread waits inside a buffered file.
        threading.Thread(target=self._read_ahead, args=[getattr(file, "raw", file)], daemon=True).start()

    def end(self) -> None:
        """Takes no more than has arrived. A signal handler may call it."""
        self._has_ended = True

    def read(self, size: int) -> bytes:
        """Waits for some bytes, but not for all. Nothing means the end."""
        while not self._unread and not (self._has_ended and self._chunks.empty()):
            with suppress(queue.Empty):
                self._unread = self._chunks.get(timeout=_POLL_SECONDS)
        data, self._unread = self._unread[:size], self._unread[size:]
        return data

    def _read_ahead(self, file: BinaryIO) -> None:
        try:
            while not self._has_ended and (chunk := file.read(_CHUNK_BYTES)):
                self._chunks.put(chunk)
        finally:
            self.end()


@contextmanager
def open_pipe(pipe: Pipe, name: str, raw_rate: int | None) -> Iterator[LiveAudio]:
    """With `raw_rate` it holds bare samples, and otherwise any format that FFmpeg can read without seeking."""
    if raw_rate:
        yield LiveAudio(raw_rate, 1, iter(partial(pipe.read, _CHUNK_BYTES), b""))
        return

    from speech_da.audio.ffmpeg import open_live

    try:
        with open_live(pipe, name) as audio:
            yield LiveAudio(audio.samplerate, audio.channels, audio.as_it_arrives())
    except InputError as error:
        if not str(error).startswith(f"{name}: cannot be decoded"):
            raise
        raise InputError(
            f"{name}: holds no audio that can be decoded as it arrives. Pipe WAV, Ogg or MP3, as from "
            "`ffmpeg -i INPUT -f wav -`. For bare 16-bit mono samples, add --sample-rate."
        ) from None
