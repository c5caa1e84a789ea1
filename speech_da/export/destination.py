"""The folder that an export goes to."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from speech_da.errors import InputError


def require_empty(out: Path) -> None:
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file. Give --out a new folder.")
    if out.is_dir() and any(out.iterdir()):
        raise InputError(f"{out} is not empty, and an export overwrites nothing. Give --out a new or empty folder.")
    above = next((folder for folder in out.resolve().parents if folder.exists()), out)
    if not above.is_dir():
        raise InputError(f"--out {out}: {above} is a file, not a folder. Give another name.")
    if not os.access(above, os.W_OK):
        raise InputError(f"--out {out}: nothing can be written in {above}. Give a folder somewhere else.")


@contextmanager
def staged(out: Path) -> Iterator[Path]:
    """A hidden folder beside `out`, whose files appear there only if the block ends well."""
    place = out.resolve()
    place.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".export-", dir=place.parent) as scratch:
        (folder := Path(scratch) / "export").mkdir()  # the temporary folder itself is closed to other users
        yield folder
        require_empty(out)
        if not place.exists():
            folder.rename(place)
        else:  # it may be a mount point or someone's working directory, so it stays
            for path in sorted(folder.iterdir()):
                shutil.move(path, place)
