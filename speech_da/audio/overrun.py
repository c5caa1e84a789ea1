"""Finds audio past the length in a file's header, where libsndfile stops without a word."""

import mmap
import re
from pathlib import Path

from speech_da.errors import InputError

_STREAM_STARTS = {b"fLaC": rb"fLaC[\0\x80]\0\0\x22", b"OggS": rb"OggS\0\x02"}
_PADDING_BYTES = 256  # after a WAV's samples, fewer than this are no audio


def overruns_header(path: Path) -> bool:
    """As do FLAC or Ogg files that were joined end to end, and a WAV whose recorder stopped abruptly."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        if start := _STREAM_STARTS.get(content[:4]):
            return len(re.findall(start, content)) > 1
        return content[:4] + content[8:12] == b"RIFFWAVE" and _has_samples_for_a_chunk(path, content)


def _has_samples_for_a_chunk(path: Path, wav: mmap.mmap) -> bool:
    """Only chunks and tags may follow the samples that the header counts."""
    position, past_samples = 12, False
    while len(wav) - position > _PADDING_BYTES:
        name, size = wav[position : position + 4], int.from_bytes(wav[position + 4 : position + 8], "little")
        if past_samples and name == b"RIFF":  # FFmpeg too would read only the first
            raise InputError(f"{path}: is several WAV files joined end to end. Give each as a file of its own.")
        if name[:3] in (b"ID3", b"TAG", b"APE"):
            return False
        if not re.fullmatch(rb"[ -~]{4}", name) or (past_samples and size > len(wav) - position):
            return past_samples
        past_samples = past_samples or name == b"data"
        position += 8 + size
        position += size % 2 and wav[position : position + 1] == b"\0"  # not all writers add this byte
    return False
