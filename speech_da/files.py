"""Reading users' text files, and writing files so that a crash leaves the old one whole."""

import errno
import gzip
import logging
import os
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO, TextIO

from filelock import FileLock, Timeout

from speech_da.errors import InputError, is_full_disk

log = logging.getLogger(__name__)

MAX_LINE_CHARACTERS = 1_000_000


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """Open a UTF-8 file, with or without a byte-order mark. A `.gz` file is unpacked as it is read."""
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rt", encoding="utf-8-sig") as file:
            yield file
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text. Save it as UTF-8.") from None
    except (gzip.BadGzipFile, zlib.error, EOFError):
        raise InputError(f"{path}: not a whole gzip file. Copy or download it again.") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}). Check the path.") from None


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
