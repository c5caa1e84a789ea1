"""A named output may replace an earlier output of its kind, and nothing else."""

import gzip
import os
import re
import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from speech_da.errors import InputError

_HEAD_BYTES = 2**16


class Kind(NamedTuple):
    """`start` matches the first bytes of such a file, as any release wrote it."""

    name: str
    start: bytes


RESULTS = Kind("a results file of speech-da", rb'\{\s+"format_version": \d+,\s.*"overall": \{')
REPORT = Kind("a report of speech-da", rb"<!doctype html>.*default-src 'none'; style-src 'unsafe-inline'")
ARPA = Kind("an ARPA file", rb"\s*\\data\\")


def require_replaceable(option: str, path: Path, kind: Kind, inputs: Iterable[str | Path | None] = ()) -> None:
    """Call it before the work starts. An empty file, as from `mktemp`, holds nothing to lose."""
    if not path.exists():
        if not (parent := next(folder for folder in path.absolute().parents if folder.exists())).is_dir():
            raise InputError(f"{option} {path}: {parent} is a file, not a folder. Give another name.")
        return
    if not path.is_file():
        raise InputError(f"{option} {path}: is a folder or a device. Give a file's name.")
    if any(name and os.path.exists(name) and path.samefile(name) for name in inputs):  # noqa: PTH110
        raise InputError(f"{option} {path}: is also an input. Give another name.")
    if path.stat().st_size and not re.match(kind.start, _head(path), re.DOTALL):
        raise InputError(f"{option} {path}: exists, and is not {kind.name}. Give another name, or remove the file.")


def _head(path: Path) -> bytes:
    with suppress(gzip.BadGzipFile, zlib.error, EOFError), gzip.open(path) as unpacked:
        return unpacked.read(_HEAD_BYTES)
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES)
