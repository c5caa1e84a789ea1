"""Reading users' text files, and writing files so that a crash leaves the old one whole."""

import gzip
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import BinaryIO, TextIO

from speech_da.errors import InputError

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


def visible_files(folder: Path) -> Iterator[Path]:
    """The files under a folder, through links too, less hidden ones such as macOS's `._a.wav`."""
    seen = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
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
    unfinished = path.with_name(f".{path.name}.partial")
    try:
        with unfinished.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)
