"""What a file's bytes show and decoders pass over without a word: joined files, stale headers and runs of zeros."""

import mmap
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

from speech_da.audio.versions import until_it_changes
from speech_da.errors import InputError

# How files start: bytes that are quick to find, how far into the file they are, and the whole pattern.
# MP3, AAC and MPEG streams need none, since each of their frames describes itself.
_COMPRESSED = [
    (b"ftyp", 4, rb"\0\0\0.ftyp[ -~]{4}"),
    (b"\x1aE\xdf\xa3", 0, rb"\x1aE\xdf\xa3.{1,48}?(webm|matroska)"),
    (b"OggS\0\x02", 0, rb"OggS"),
    (b"fLaC", 0, rb"fLaC[\0\x80]\0\0\x22"),
    (b"FLV\x01", 0, rb"FLV\x01.\0\0\0\x09"),
    (b"AVI LIST", 8, rb"RIFF"),
    (b"0&\xb2u\x8ef\xcf\x11\xa6\xd9", 0, rb"0"),  # WMA
    (b"#!AMR", 0, rb"#!AMR(-WB)?\n"),
]
_UNCOMPRESSED = {
    "WAV": (b"WAVE", 8, rb"(RIFF|RF64).{4}WAVE"),
    "AIFF": (b"AIF", 8, rb"FORM.{4}AIF[FC]"),
    "W64": (b"riff.\x91\xcf\x11", 0, rb"riff"),
    "AU": (b".snd\0\0", 0, rb"\.snd.{8}\0\0\0[\x01-\x1b]"),
    "CAF": (b"caff\0\x01\0\0desc", 0, rb"caff"),
    "SPHERE": (b"NIST_1A\n", 0, rb"NIST"),
}
_PADDING_BYTES = 256  # after a WAV's samples, fewer than this are no audio
_ZEROS = bytes(2048)  # more than in a silent frame of MP3
_NOT_ZERO = re.compile(rb"[^\0]")
_ID3 = re.compile(rb"ID3[\x02-\x04]\0.([\0-\x7f]{4})", re.DOTALL)
_XING = re.compile(rb"(?:Xing|Info)\0\0\0[\x03\x07\x0b\x0f].{4}(.{4})", re.DOTALL)
_LONGEST_MP3_FRAME = 1441


@until_it_changes(2**16)
def joined_files(path: Path) -> tuple[range, ...]:
    """The bytes of each compressed file that was joined into this one, or nothing if it is only one."""
    with _mapped(path) as content:
        first = _tag_end(content, 0)
        for signature in _COMPRESSED:
            if _starts_at(content, first, *signature):
                later = [at for at in _starts(content, first + 1, *signature) if not _is_further_track(content, at)]
                return tuple(range(*ends) for ends in pairwise([0, *later, len(content)])) if later else ()
    return ()


def require_one_uncompressed(path: Path) -> None:
    with _mapped(path) as content:
        for name, signature in _UNCOMPRESSED.items():
            if _starts_at(content, 0, *signature) and any(_starts(content, _stated_end(content), *signature)):
                raise InputError(f"{path}: is several {name} files joined end to end. Give each as a file of its own.")


def overruns_header(path: Path) -> bool:
    """As does a WAV whose recorder stopped abruptly. Only chunks and tags may follow the samples that it counts."""
    with _mapped(path) as wav:
        if wav[:4] + wav[8:12] != b"RIFFWAVE":
            return False
        position, past_samples = 12, False
        while len(wav) - position > _PADDING_BYTES:
            name, size = wav[position : position + 4], int.from_bytes(wav[position + 4 : position + 8], "little")
            if name[:3] in (b"ID3", b"TAG", b"APE"):
                return False
            if not re.fullmatch(rb"[ -~]{4}", name) or (past_samples and size > len(wav) - position):
                return past_samples
            past_samples = past_samples or name == b"data"
            position += 8 + size
            position += size % 2 and wav[position : position + 1] == b"\0"  # not all writers add this byte
        return False


def longest_zeros(path: Path, within: range) -> range:
    """The longest run of zero bytes, if any is long, but for the padding of an MP3 and of its tags."""
    longest, position = range(0), within.start
    with _mapped(path) as content:
        while (start := content.find(_ZEROS, position, within.stop)) >= 0:
            tag = content.rfind(b"ID3", position, start)
            position = other.start() if (other := _NOT_ZERO.search(content, start, within.stop)) else within.stop
            if tag >= 0 and (end := _tag_end(content, tag)) > start:
                position = end
            elif not _is_stated_end_of_mp3(content, start):
                longest = max(longest, range(start, position), key=len)
    return longest


@contextmanager
def _mapped(path: Path) -> Iterator[mmap.mmap]:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        yield content


def _starts_at(content: mmap.mmap, at: int, literal: bytes, offset: int, pattern: bytes) -> bool:
    head = content[at : at + 64]
    return head.startswith(literal, offset) and bool(re.match(pattern, head, re.DOTALL))


def _starts(content: mmap.mmap, first: int, literal: bytes, offset: int, pattern: bytes) -> Iterator[int]:
    while (first := content.find(literal, first + offset) - offset) > 0:
        if _starts_at(content, first, literal, offset, pattern):
            yield first
        first += 1


def _is_further_track(content: mmap.mmap, at: int) -> bool:
    """An Ogg file opens with a first page for each of its tracks."""
    before = content.rfind(b"OggS\0", 0, at) if content[at : at + 4] == b"OggS" else -1
    return before >= 0 and content[before + 5] == 2


def _stated_end(content: mmap.mmap) -> int:
    """No second file starts before this. It spares reading the samples of a file whose header is right."""
    sizes = {
        b"RIFF": int.from_bytes(content[4:8], "little"),
        b"RF64": int.from_bytes(content[20:28], "little"),
        b"riff": int.from_bytes(content[16:24], "little"),
        b"FORM": int.from_bytes(content[4:8], "big"),
        b".snd": int.from_bytes(content[8:12], "big"),
    }
    return size if 0 < (size := sizes.get(content[:4], 0)) <= len(content) else 1


def _tag_end(content: mmap.mmap, at: int) -> int:
    """Of the ID3 tag that starts there, if one does."""
    tag = _ID3.match(content[at : at + 10])
    return at + 10 + sum(byte << 7 * place for place, byte in enumerate(tag[1][::-1])) if tag else at


def _is_stated_end_of_mp3(content: mmap.mmap, at: int) -> bool:
    first = _tag_end(content, 0)
    header = _XING.search(content[first : first + 64])
    return header is not None and abs(first + int.from_bytes(header[1], "big") - at) <= _LONGEST_MP3_FRAME
