"""A run's folder: never overwritten, used by one run at a time, resumed only as the same run."""

import logging
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from speech_da import checkpoint
from speech_da.about import About
from speech_da.config import Recipe
from speech_da.config.loading import recipe_yaml
from speech_da.config.schema import flatten
from speech_da.errors import InputError, bullet_list
from speech_da.files import locked_folder, write_atomically
from speech_da.training.hardware import is_first_rank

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
_OFF_BEFORE_THEY_EXISTED = ("adapt.vad", "adapt.match_bandwidth", "adapt.by_speaker")
# `adapt`'s defaults for these differ between releases.
_RETUNED = ("objectives.self_training.blank_penalty", "adapt.blend")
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
    if not (folder / RECIPE).exists() and not (folder / checkpoint.LAST).exists():
        raise InputError(f"{folder} holds other files. Give --out a new or empty folder.")
    if not resume:
        raise InputError(f"{folder} already holds a run. Pass --resume to continue it, or another --out.")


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
        if (folder / checkpoint.BEST).exists() and (folder / checkpoint.RESULTS).exists():
            raise InputError(f"{folder} holds a finished run without {checkpoint.LAST}. Pass another --out.")
        log.info("%s holds no %s, so the run starts from its first step.", folder, checkpoint.LAST)
        return None
    stored = checkpoint.read_checkpoint(path)
    about, step = checkpoint.about_in(stored), stored["global_step"]
    require_same_settings(folder, about, recipe)
    if about.data_fingerprint != now.data_fingerprint:
        raise InputError(f"{folder} was started on other training or dev rows. Use those, or another --out.")
    if about.start_digest != now.start_digest:
        raise InputError(f"{folder} was started from {about.adapted_from}. Use that model, or another --out.")
    if about.lm_digest != now.lm_digest:
        raise InputError(f"{folder} was started with another --lm, or with none. Use the same, or another --out.")
    if about.hot_words_digest != now.hot_words_digest:
        raise InputError(f"{folder} was started with other --hot-words, or with none. Use those, or another --out.")
    if recipe.trainer.max_steps < step:
        raise InputError(f"{folder} has reached step {step}. Set trainer.max_steps to at least that.")
    if (was := about.recipe.trainer.max_steps) != recipe.trainer.max_steps:
        log.warning(
            "trainer.max_steps was %d. The schedule and objectives.start follow the new length from here.",
            was,
        )
    return stored


def require_same_settings(folder: Path, about: About, recipe: Recipe) -> None:
    was, now = about.recipe.flat(), recipe.flat()
    was |= {key: now[key] for key in _predated(about)}
    changed = [
        f"{key} was {was[key]}, and is now {now[key]}"
        for key in now
        if was[key] != now[key] and not key.startswith(_MAY_CHANGE + ("model.",) * recipe.pools)  # the start's own
    ]
    if changed:
        raise InputError(
            f"{folder} was started with other settings. Use those, or another --out:{bullet_list(changed)}"
        )


def settings_to_resume(folder: Path) -> list[str]:
    """Overrides under which a run goes on as it began, if it began before some keys existed or were retuned."""
    if not (path := folder / checkpoint.LAST).exists():
        return []
    about = checkpoint.about_in(checkpoint.read_checkpoint(path))
    kept = [f"{key}={about.recipe.flat()[key]}" for key in _RETUNED]
    return kept + [f"{key}=false" for key in _predated(about)]


def _predated(about: About) -> list[str]:
    return [key for key in _OFF_BEFORE_THEY_EXISTED if key not in flatten(about.stated_settings)]


def write_recipe(folder: Path, recipe: Recipe) -> None:
    with write_atomically(folder / RECIPE) as file:
        file.write(recipe_yaml(recipe).encode())
