"""One whole run: check the inputs, fit, then score the selected checkpoint."""

import logging
import os
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from pytorch_lightning import Callback, Trainer
from pytorch_lightning.loggers import CSVLogger, Logger

from speech_da import checkpoint
from speech_da.audio import check_audio
from speech_da.config import Recipe
from speech_da.config.loading import recipe_yaml
from speech_da.data import SpeechDataModule
from speech_da.evaluation.results import Results, evaluate, write_results
from speech_da.files import write_atomically
from speech_da.inference import Recognizer
from speech_da.manifest import find_accent, read_split
from speech_da.training import folder as run_folder
from speech_da.training.build import build_data, build_module
from speech_da.training.checkpoints import AtomicCheckpointIO, Checkpoints
from speech_da.training.hardware import is_first_rank, trainer_hardware
from speech_da.training.module import AdaptationModule
from speech_da.training.progress import Progress, Throughput
from speech_da.training.selection import SelectionRule

log = logging.getLogger(__name__)

# The whole run is one Lightning epoch that never ends; the batch plan does its own passes over the data.
_ENDLESS = 2**40


def train(
    recipe: Recipe,
    corpus: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    devices: int | None = None,
    resume: bool = False,
    wandb: bool = False,
) -> Results | None:
    """Train into the folder `out`, as `speech-da train` does.

    Returns the selected checkpoint's results, or None on ranks after the first or with nothing to score.
    """
    corpus, out = Path(corpus), Path(out)
    recipe = _with_accents_as_in(corpus, recipe)
    hardware = trainer_hardware(recipe, devices)
    if is_first_rank():
        run_folder.require_usable(out, resume)  # before the slower checks
    data = build_data(recipe, corpus, _ENDLESS)
    rule = SelectionRule.from_recipe(recipe, data.dev_accents)
    split = recipe.data.score_split
    held_out = read_split(corpus, recipe.data.source + recipe.data.target, split, transcribed_only=True)
    to_score = [utterance for rows in held_out.values() for utterance in rows]
    check_audio(to_score)

    with ExitStack() as stack:
        if is_first_rank():
            stack.enter_context(run_folder.claim(out, resume))
        saved = run_folder.resume_point(out, recipe, data.fingerprint()) if resume else None
        if saved and (saved["step"] == recipe.trainer.max_steps or saved.get("stopped_early")):
            log.info("%s finished at step %d.", out, saved["step"])
        else:
            _fit(recipe, data, rule, out, hardware, saved, wandb)
        if not is_first_rank():
            return None
        model = Recognizer.load(out, hardware["accelerator"])
        if not to_score:
            log.info("No %s transcripts to score. Checkpoint: %s", split, model.selection)
            return None
        results = {**evaluate(model, to_score), "split": split}
        write_results(out / run_folder.RESULTS, results)
        return results


def _with_accents_as_in(corpus: Path, recipe: Recipe) -> Recipe:
    spelled = {
        role: tuple(find_accent(corpus, accent).name for accent in getattr(recipe.data, role))
        for role in ("source", "target")
    }
    return recipe.model_copy(update={"data": recipe.data.model_copy(update=spelled)})


def _fit(
    recipe: Recipe,
    data: SpeechDataModule,
    rule: SelectionRule,
    out: Path,
    hardware: dict[str, Any],
    saved: dict[str, Any] | None,
    wandb: bool,
) -> None:
    settings = recipe.trainer
    module = build_module(recipe, data)
    module.about |= {"data_fingerprint": data.fingerprint(), "wandb_id": saved and saved.get("wandb_id")}
    loggers: list[Logger] = [CSVLogger(out, name="logs")]
    callbacks: list[Callback] = [Throughput(), Progress()]
    if is_first_rank():
        with write_atomically(out / run_folder.RECIPE) as file:
            file.write(recipe_yaml(recipe).encode())
    with ExitStack() as stack:
        if wandb and is_first_rank():
            from speech_da.training.tracking import SampleTranscripts, start_wandb

            logger = start_wandb(recipe, out, module.about["wandb_id"])
            module.about["wandb_id"] = stack.enter_context(logger.experiment).id
            loggers.append(logger)
            if recipe.logging.sample_transcripts:
                callbacks.append(SampleTranscripts(logger, recipe.logging.sample_transcripts))
        callbacks.append(Checkpoints(out, rule, settings.checkpoint_every_steps, settings.validate_every_steps))
        trainer = Trainer(
            **{**hardware, "plugins": [*hardware["plugins"], AtomicCheckpointIO()]},
            default_root_dir=out,
            max_steps=settings.max_steps,
            accumulate_grad_batches=settings.accumulate,
            gradient_clip_val=settings.clip_norm or None,
            val_check_interval=settings.validate_every_steps * settings.accumulate,
            num_sanity_val_steps=0,
            log_every_n_steps=recipe.logging.every_steps,
            logger=loggers,
            callbacks=callbacks,
            use_distributed_sampler=False,
            enable_checkpointing=False,
            enable_model_summary=False,
            enable_progress_bar=False,
        )
        _announce(recipe, module, trainer, out, saved["step"] if saved else 0)
        trainer.fit(module, datamodule=data, ckpt_path=out / checkpoint.LAST if saved else None, weights_only=True)
    if module.about.get("stopped_early"):
        log.info("Stopped at step %d: no better score in %s validations.", trainer.global_step, rule.patience)


def _announce(recipe: Recipe, module: AdaptationModule, trainer: Trainer, out: Path, step: int) -> None:
    adapting = f", adapting to {'+'.join(recipe.data.target)}" if recipe.adapts and recipe.data.target else ""
    log.info(
        "%s %s: %s on %s%s; %.1fM weights; %d x %s, %s.",
        f"Resuming from step {step} in" if step else "Training in",
        out,
        " + ".join(["CTC", *module.objectives]),
        "+".join(recipe.data.source),
        adapting,
        sum(parameter.numel() for parameter in module.parameters()) / 1e6,
        trainer.world_size,
        trainer.strategy.root_device.type.upper(),
        trainer.precision,
    )
