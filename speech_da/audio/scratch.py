"""Temporary copies of users' audio, which do not outlive a process that is killed."""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

_HAS_UNNAMED_FILES = sys.platform == "linux" and Path("/proc/self/fd").is_dir()
_PREFIX = "speech-da-scratch-"


@contextmanager
def scratch_file() -> Iterator[Path]:
    """A path that this process can write, and open again. It has no suffix, and a later file may have the same."""
    if _HAS_UNNAMED_FILES:  # the system frees one however its process ends
        with tempfile.TemporaryFile() as file:
            yield Path(f"/proc/self/fd/{file.fileno()}")
    else:
        remove_abandoned()
        with tempfile.TemporaryDirectory(prefix=_PREFIX) as folder, FileLock(Path(folder, "lock")):
            yield Path(folder, "audio")


def remove_abandoned() -> None:
    """Elsewhere a file needs a name, and its owner holds a lock for as long as it lives."""
    for path in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*/audio"):
        with suppress(OSError):  # such as the lock's Timeout
            with FileLock(path.with_name("lock"), timeout=0):
                path.unlink()
            shutil.rmtree(path.parent)
