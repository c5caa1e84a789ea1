"""Whether a run's folder holds a run that was stopped, so that its model is not taken for the result."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

log = logging.getLogger(__name__)

_MARK = ".unfinished"
_finishing: set[Path] = set()  # runs whose training this process has ended, and which it goes on to score


@contextmanager
def marked_unfinished(folder: Path) -> Iterator[None]:
    """The mark stays if the block fails, or its process is killed."""
    _finishing.discard(folder.resolve())
    (folder / _MARK).touch()
    yield
    mark_trained(folder)


def mark_trained(folder: Path) -> None:
    (folder / _MARK).unlink(missing_ok=True)
    _finishing.add(folder.resolve())


def warn_if_unfinished(checkpoint: Path, adapted: bool) -> None:
    """`adapt` goes on after training, and writes its results last. `train` may have none to write."""
    folder = checkpoint.parent
    unjudged = adapted and (folder / "last.ckpt").exists() and not (folder / "results.json").exists()
    if (folder / _MARK).exists() or (unjudged and folder.resolve() not in _finishing):
        log.warning(
            "%s holds a run that has not finished, so %s is not its final model%s. "
            "If it was stopped, repeat its command with --resume.",
            folder,
            checkpoint.name,
            ", and may be the unadapted one" if adapted else "",
        )
