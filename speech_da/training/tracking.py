"""Weights & Biases: one run, on the first rank, continued when training resumes."""

import logging
import os
import uuid
from pathlib import Path
from typing import Any, cast

import wandb
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.loggers import WandbLogger

from speech_da.config import Recipe
from speech_da.errors import InputError
from speech_da.training.module import AdaptationModule

log = logging.getLogger(__name__)


def start_wandb(recipe: Recipe, folder: Path, run_id: str | None, group: str | None = None) -> WandbLogger:
    """Without a login the run is kept offline, since a prompt would block a job that nobody watches."""
    mode: Any = wandb.setup().settings.mode
    try:
        if mode == "online" and not wandb.login(prompt=False, verify=False):
            log.warning("Not logged in to W&B, so this run is logged offline. `wandb sync` uploads it later.")
            mode = "offline"
        run = wandb.init(
            project=os.environ.get("WANDB_PROJECT", recipe.logging.wandb_project),
            name=os.environ.get("WANDB_NAME", _run_name(folder)),
            id=run_id or uuid.uuid4().hex[:12],
            resume="allow" if mode == "online" else None,
            group=group,
            dir=folder,
            mode=mode,
            # Terminal output, the command line, the working folder and git's state would carry users' file names.
            settings=wandb.Settings(
                console="off", x_disable_meta=True, disable_git=True, save_code=False, x_save_requirements=False
            ),
        )
    except wandb.Error as error:
        raise InputError(f"W&B did not start: {error} Run `wandb login`, or set WANDB_MODE=offline.") from None
    run.config.update(_without_paths(recipe), allow_val_change=True)
    return WandbLogger(experiment=run)


def _run_name(folder: Path) -> str:
    """The folder's, less the name of the user's audio, which `adapt` puts in `checkpoints/MODEL-on-AUDIO`."""
    name = folder.resolve().name
    return name.partition("-on-")[0] if folder.parent == Path("checkpoints") else name


def _without_paths(recipe: Recipe) -> dict[str, Any]:
    settings = recipe.model_dump(mode="json")
    for section, key in (("data", "disk_cache"), ("pooling", "start")):
        if (value := settings[section][key]) and (key == "disk_cache" or Path(value).exists()):
            settings[section][key] = "(a local path)"
    return settings


def log_table(recipe: Recipe, folder: Path, table: list[list[Any]], group: str | None = None) -> None:
    """A run that holds only figures, such as a comparison's. `table` starts with its header."""
    logger = start_wandb(recipe, folder, None, group)
    with logger.experiment:
        logger.log_table("results", table[0], table[1:])


class SampleTranscripts(Callback):
    """After each validation, a table of `count` references and hypotheses for each accent."""

    def __init__(self, logger: WandbLogger, count: int) -> None:
        self._logger, self._count = logger, count

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        rows = [
            [accent, score.reference, score.hypothesis]
            for accent, scores in cast(AdaptationModule, module).dev_scores.items()
            for score in scores[:: max(1, len(scores) // self._count)][: self._count]
        ]
        self._logger.log_table(
            "dev/transcripts", ["accent", "reference", "hypothesis"], rows, step=trainer.global_step - 1
        )
