"""Runs Lightning's Trainer as a recipe says, with logs and checkpoints in the run's folder."""

import logging
import signal
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from pytorch_lightning import Callback, LightningDataModule, Trainer
from pytorch_lightning.loggers import CSVLogger, Logger
from pytorch_lightning.utilities.exceptions import SIGTERMException

from speech_da import checkpoint
from speech_da.about import About
from speech_da.config import Recipe
from speech_da.files import remove_partial_files
from speech_da.training.checkpoints import AtomicCheckpointIO, Checkpoints, Choice, restore
from speech_da.training.folder import resume_point, write_recipe
from speech_da.training.hardware import is_first_rank
from speech_da.training.module import AdaptationModule
from speech_da.training.progress import Progress, Throughput
from speech_da.training.selection import Rule

log = logging.getLogger(__name__)

# A Lightning epoch has this many batches; the batch plan does its own passes over the data.
ENDLESS = 2**40


def fit(
    recipe: Recipe,
    module: AdaptationModule,
    data: LightningDataModule,
    rule: Rule | None,
    out: Path,
    hardware: dict[str, Any],
    *,
    resume: bool,
    wandb: bool,
    title: str = "",
    watchers: Sequence[Callback] = (),
    others: Sequence[Choice] = (),
) -> None:
    """Takes the steps that are left, after announcing `title`.

    `data` has a `fingerprint`, as a `PlannedDataModule` does, and is asked for a new loader whenever one runs out.
    `watchers` hear of each step before it is saved. `rule` chooses `best.ckpt`, and `others` choose in memory.
    """
    settings, about = recipe.trainer, module.about
    about.data_fingerprint = data.fingerprint()  # type: ignore[attr-defined]
    last = resume_point(out, recipe, about) if resume else None
    if last and (was := checkpoint.about_in(last).recipe.trainer.max_steps) != settings.max_steps:
        log.warning("trainer.max_steps was %d. The schedule and objectives.start follow the new length from here.", was)
    elif resume and not last:
        log.info("%s holds no %s, so the run starts from its first step.", out, checkpoint.LAST)
    saved, step = (checkpoint.about_in(last), last["global_step"]) if last else (About(), 0)
    if last and (step == settings.max_steps or saved.stopped_early):
        log.info("%s finished at step %d.", out, step)
        restore(others, last)
        return
    del last  # it maps the file that the next save replaces
    if title:
        log.info("%s %s: %s.", f"Resuming from step {step} in" if step else "Training in", out, title)
    about.wandb_id = saved.wandb_id
    loggers: list[Logger] = [CSVLogger(out, name="logs")]
    is_speech = recipe.task == "speech"
    callbacks: list[Callback] = [*([Throughput()] if is_speech else []), Progress(), *watchers]
    with ExitStack() as stack:
        if is_first_rank():
            write_recipe(out, recipe)
            remove_partial_files(out)
        if wandb and is_first_rank():
            from speech_da.training.tracking import SampleTranscripts, start_wandb

            logger = start_wandb(recipe, out, module.about.wandb_id)
            module.about.wandb_id = stack.enter_context(logger.experiment).id
            loggers.append(logger)
            if recipe.logging.sample_transcripts and is_speech:
                callbacks.append(SampleTranscripts(logger, recipe.logging.sample_transcripts))
        callbacks.append(Checkpoints(out, rule, settings, others))
        trainer = Trainer(
            **{**hardware, "plugins": [*hardware["plugins"], AtomicCheckpointIO()]},
            default_root_dir=out,
            max_steps=settings.max_steps,
            accumulate_grad_batches=settings.accumulate,
            gradient_clip_val=settings.clip_norm or None,
            val_check_interval=settings.validate_every_steps * settings.accumulate,
            check_val_every_n_epoch=None,
            reload_dataloaders_every_n_epochs=1,
            num_sanity_val_steps=0,
            log_every_n_steps=recipe.logging.every_steps,
            logger=loggers,
            callbacks=callbacks,
            use_distributed_sampler=False,
            enable_checkpointing=False,
            enable_model_summary=False,
            enable_progress_bar=False,
        )
        with suppress(SIGTERMException):  # which would exit with status 0
            trainer.fit(module, datamodule=data, ckpt_path=out / checkpoint.LAST if saved else None, weights_only=True)
        if trainer.received_sigterm:
            log.warning("Stopped by SIGTERM at step %d. Resume %s to go on.", trainer.global_step, out)
            raise SystemExit(128 + signal.SIGTERM)
    if module.about.stopped_early:
        log.info("Stopped at step %d, since the score had stopped improving.", trainer.global_step)
