"""Whether a folder holds a run that has not ended, so that its model is not taken for the result."""

import os
from pathlib import Path

from speech_da.errors import InputError

MARK = ".unfinished"  # from a run's first file to its last


def is_unfinished(folder: Path) -> bool:
    """Only `adapt` keeps labels, and it writes its results last. `train` may have none to write."""
    has = [(folder / name).exists() for name in ("last.ckpt", "labels.jsonl", "results.json")]
    return (folder / MARK).exists() or has == [True, True, False]


def require_finished(model: str | os.PathLike[str]) -> None:
    """For a run's folder, or a checkpoint in it."""
    folder = Path(model).parent if os.path.isfile(model) else Path(model)  # noqa: PTH113 (a name may be too long)
    if os.path.isdir(folder) and is_unfinished(folder):  # noqa: PTH112
        raise InputError(
            f"{folder}: holds a run that has not finished, so it has no final model. Wait for it or, if it was "
            "stopped, repeat its command with --resume."
        )
