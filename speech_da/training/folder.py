"""A run's folder: never overwritten, used by one run at a time, resumed only as the same run."""

import logging
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from speech_da import checkpoint
from speech_da.about import About
from speech_da.config import Recipe
from speech_da.config.loading import recipe_yaml
from speech_da.errors import InputError, bullet_list
from speech_da.files import locked_folder, write_atomically
from speech_da.training.hardware import is_first_rank
from speech_da.unfinished import MARK

log = logging.getLogger(__name__)

RECIPE = "recipe.yaml"
_LOCK = ".lock"

# These say how a run is carried out, not what it learns.
INCIDENTAL = (
    "description",
    "data.workers",
    "data.cache_megabytes",
    "data.disk_cache",
    "logging.",
    "trainer.accelerator",
    "trainer.checkpoint_every_steps",
    "trainer.precision",
)
_MAY_CHANGE = (
    *INCIDENTAL,
    "adapt.validations",
    "compare.",
    "data.score_split",
    "trainer.max_steps",
    "trainer.validate_every_steps",
)


def require_usable(folder: Path, resume: bool) -> None:
    if not is_first_rank():
        return
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Give --out a new folder.")
    if not any(not entry.name.startswith(".") for entry in folder.glob("*")):
        return
    if not _holds_a_run(folder):
        raise InputError(f"{folder} holds other files. Give --out a new or empty folder.")
    if not resume:
        raise InputError(f"{folder} already holds a run. Pass --resume to continue it, or another --out.")


def _holds_a_run(folder: Path) -> bool:
    """By what only we write. Users have recipes, results and checkpoints of their own, under the same names."""
    if (folder / MARK).exists():
        return True
    for name in (checkpoint.LAST, checkpoint.BEST):
        with suppress(InputError):
            return bool(checkpoint.read_checkpoint(folder / name)) and (folder / RECIPE).exists()
    for name in ("segments.jsonl", "labels.jsonl"):  # as a run of an earlier release left them, before its first step
        with suppress(OSError), (folder / name).open("rb") as file:
            return b'"clip_id"' in file.readline() and (folder / RECIPE).exists()
    return False


def lock(folder: Path) -> AbstractContextManager[Any]:
    """The system frees the lock when its process dies, so a killed run leaves none behind."""
    return locked_folder(folder, _LOCK, f"{folder} is in use by another run. Wait for it, or pass another --out.")


@contextmanager
def claim(folder: Path, resume: bool) -> Iterator[None]:
    """Only the first rank looks at the folder and holds it."""
    with lock(folder) if is_first_rank() else nullcontext():
        require_usable(folder, resume)
        yield


def resume_point(folder: Path, recipe: Recipe, now: About) -> dict[str, Any] | None:
    """`last.ckpt`, if it is of the run that `recipe` and `now` describe, or None if nothing was saved yet."""
    path = folder / checkpoint.LAST
    if not path.exists():
        if (folder / checkpoint.BEST).exists() and not (folder / MARK).exists():
            raise InputError(f"{folder} holds a finished run without {checkpoint.LAST}. Pass another --out.")
        return None
    stored = checkpoint.read_checkpoint(path)
    about, step = checkpoint.about_in(stored), stored["global_step"]
    require_same_settings(folder, about, recipe)
    if about.start_digest != now.start_digest:
        raise InputError(f"{folder} was started from {about.adapted_from}. Use that model, or another --out.")
    if about.lm_digest != now.lm_digest:
        raise InputError(f"{folder} was started with another --lm, or with none. Use the same, or another --out.")
    if about.hot_words_digest != now.hot_words_digest:
        raise InputError(f"{folder} was started with other --hot-words, or with none. Use those, or another --out.")
    if recipe.trainer.max_steps < step:
        raise InputError(f"{folder} has reached step {step}. Set trainer.max_steps to at least that.")
    if about.data_fingerprint != now.data_fingerprint:
        raise InputError(f"{folder} was started on other training or dev rows. Use those, or another --out.")
    return stored


def require_same_settings(folder: Path, about: About, recipe: Recipe) -> None:
    was, now = about.recipe.flat(), recipe.flat()
    changed = [
        f"{key} was {was[key]}, and is now {now[key]}"
        for key in now
        if was[key] != now[key] and not key.startswith(_MAY_CHANGE + ("model.",) * recipe.pools)  # the start's own
    ]
    if changed:
        raise InputError(
            f"{folder} was started with other settings. Use those, or another --out:{bullet_list(changed)}"
        )


def write_recipe(folder: Path, recipe: Recipe) -> None:
    """A run's first file. The run is unfinished from here until `mark_finished`."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / MARK).touch()
    with write_atomically(folder / RECIPE) as file:
        file.write(recipe_yaml(recipe).encode())


def mark_finished(folder: Path) -> None:
    (folder / MARK).unlink(missing_ok=True)
