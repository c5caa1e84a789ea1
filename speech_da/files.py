"""Reading users' text files, and writing files so that a crash leaves the old one whole."""

import errno
import gzip
import io
import logging
import os
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import BinaryIO, TextIO, cast

from filelock import FileLock, Timeout

from speech_da.errors import InputError, is_full_disk

log = logging.getLogger(__name__)

MAX_LINE_CHARACTERS = 1_000_000
_HEAD_BYTES = 2**24  # these decide a file's encoding, so that the rest need not be held in memory
_CODECS = {"utf-16le": "utf-16", "utf-16be": "utf-16", "windows-1252": "cp1252"}

logging.getLogger("bs4.dammit").setLevel(logging.ERROR)  # it speaks of replacing characters, which we never do


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """Open UTF-8, UTF-16 with its byte-order mark, or Windows-1252. A `.gz` file is unpacked as it is read."""
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            buffered = io.BufferedReader(cast(io.RawIOBase, file), _HEAD_BYTES)  # a pipe cannot be read twice
            if (encoding := _encoding(buffered.peek())) == "cp1252":
                _warn_of_windows_text(path)
            with io.TextIOWrapper(buffered, encoding) as text:
                yield text
    except UnicodeError:
        raise InputError(f"{path}: not UTF-8, UTF-16 or Windows-1252 text. Save it as UTF-8.") from None
    except (gzip.BadGzipFile, zlib.error, EOFError):
        raise InputError(f"{path}: not a whole gzip file. Copy or download it again.") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}). Check the path.") from None


def _encoding(head: bytes) -> str:
    """Beautiful Soup tries encodings in order. Statistical detectors misread short files: "café" becomes Chinese."""
    from bs4 import UnicodeDammit  # slow to import

    whole_lines = head[: head.rfind(b"\n") + 1] if len(head) == _HEAD_BYTES else head
    # It sees a byte-order mark only in four bytes or more.
    found = UnicodeDammit(whole_lines + b"\n\n", user_encodings=["utf-8", "windows-1252"])
    return _CODECS.get(found.detector.sniffed_encoding or found.original_encoding or "", "utf-8-sig")


@lru_cache(maxsize=16)
def _warn_of_windows_text(path: Path) -> None:
    """Once, though a table is opened for each separator. Its bytes cannot tell it from another code page."""
    log.warning("Reading %s as Windows-1252. If it is not in a Western European language, save it as UTF-8.", path)


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Each line with its number. A file without line breaks is refused before it fills the memory."""
    with open_text(path) as file:
        for number, line in enumerate(iter(partial(file.readline, MAX_LINE_CHARACTERS + 1), ""), start=1):
            if len(line) > MAX_LINE_CHARACTERS:
                raise InputError(f"{path}:{number}: over {MAX_LINE_CHARACTERS:,} characters. Put one row on each line.")
            yield number, line


def text_bytes(path: Path, most: int) -> int:
    """The file's size, unpacked if it is a `.gz`. Counting stops soon after `most`."""
    if path.suffix.lower() != ".gz":
        return path.stat().st_size
    with suppress(OSError, zlib.error, EOFError), gzip.open(path) as file:  # reading it will name the fault
        return file.seek(most + 1)
    return 0


def visible_files(folder: Path) -> Iterator[Path]:
    """The files under a folder, through links too, less hidden ones such as macOS's `._a.wav`."""

    def warn(error: OSError) -> None:
        if not isinstance(error, FileNotFoundError | NotADirectoryError):
            log.warning("Passing over the folder %s, which cannot be read (%s).", error.filename, error.strerror)

    seen = set()
    for parent, folders, names in os.walk(folder, onerror=warn, followlinks=True):
        here = Path(parent)
        if (real := here.resolve()) in seen:  # a link back to a folder that was read already
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (here / name for name in sorted(names) if not name.startswith("."))


@contextmanager
def write_atomically(path: Path) -> Iterator[BinaryIO]:
    """Write beside `path`, then rename: readers see the old file or the whole new one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_name(f".{uuid.uuid4().hex}.partial")  # for this writer alone, and never too long
    try:
        with unfinished.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        unfinished.replace(path)
    except Exception as error:
        if is_full_disk(error):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(path)) from error
        if isinstance(error, OSError) and error.filename == str(unfinished):
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise
    finally:
        unfinished.unlink(missing_ok=True)


@contextmanager
def locked_folder(folder: Path, lock_name: str, busy: str) -> Iterator[None]:
    """Makes the folder and holds it, or refuses with `busy`. A new one in which nothing was written is removed."""
    is_new, lock = not folder.exists(), folder / lock_name
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(lock, timeout=0):
            yield
    except Timeout:
        is_new = False
        raise InputError(busy) from None
    finally:
        if is_new and not set(folder.iterdir()) - {lock}:
            with suppress(OSError):
                lock.unlink(missing_ok=True)
                folder.rmdir()


def remove_partial_files(folder: Path) -> None:
    """What killed writers left. Only for a folder in which nobody else is writing."""
    for path in folder.glob(".*.partial"):
        path.unlink(missing_ok=True)
