"""One whole run: check the inputs, fit, then score the selected checkpoint."""

import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from speech_da import checkpoint
from speech_da.config import Recipe
from speech_da.devices import DeviceName, note_cpu_only
from speech_da.errors import InputError
from speech_da.evaluation.results import Results, write_results
from speech_da.metrics import metrics_in
from speech_da.training import folder as run_folder
from speech_da.training.checkpoints import Choice
from speech_da.training.fit import fit
from speech_da.training.hardware import describe_hardware, is_first_rank, own_device, trainer_hardware
from speech_da.training.module import AdaptationModule
from speech_da.training.selection import selection_rule
from speech_da.training.tasks import AccentTask, Task, open_task

if TYPE_CHECKING:
    from speech_da.training.linear import LinearTask

log = logging.getLogger(__name__)


def train(
    recipe: Recipe,
    corpus: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    devices: int | None = None,
    resume: bool = False,
    wandb: bool = False,
    device: DeviceName = None,
) -> Results | None:
    """Train into the folder `out`, as `speech-da train` does.

    Returns the selected checkpoint's results, or None on ranks after the first or with nothing to score.
    `device`, if given, takes the place of `trainer.accelerator`.
    """
    is_linear = recipe.pools and recipe.task != "speech"
    if is_linear:
        note_cpu_only(device, "A linear model")
    hardware = {} if is_linear else trainer_hardware(recipe, devices, device)
    task, out = open_task(recipe, Path(corpus), one_run=True), Path(out)
    recipe = task.recipe
    run_folder.require_usable(out, resume)  # before the slower checks
    if is_linear:
        return _train_linear(cast("LinearTask", task), out, resume, wandb, devices) if is_first_rank() else None
    task = cast(Task, task)
    if isinstance(task, AccentTask):
        train_start(task, corpus, out, devices, device)
    data = task.data(recipe)
    rule = selection_rule(recipe, data.labelled_dev)
    to_score = task.held_out(recipe.data.source + recipe.data.target, recipe.data.score_split)

    with run_folder.claim(out, resume):
        module = task.module(recipe, data)
        if recipe.classifier.network != "msda":
            title = _title(recipe, module, hardware)
            fit(recipe, module, data, rule, out, hardware, resume=resume, wandb=wandb, title=title)
        elif is_first_rank():
            from speech_da.training.msda import fit_msda

            if resume:
                run_folder.resume_point(out, recipe, module.about)  # refuses a finished run
            run_folder.write_recipe(out, recipe)
            fit_msda(recipe, module, data, [choice := Choice(rule)])
            choice.write(out / checkpoint.BEST, module, choice.selection)
        if not is_first_rank():
            return None
        run_folder.mark_finished(out)
        return _score(task, task.load(out, str(own_device(hardware))), to_score, out)


def train_start(
    task: AccentTask, corpus: str | os.PathLike[str], folder: Path, devices: int | None, device: DeviceName
) -> None:
    """Trains the recogniser that the adapters need, unless it exists. It is hidden, being no run of its own."""
    if task.start_recipe:
        task.start = str(folder / f".start-{task.start_digest[:8]}")
        log.info(
            "The adapters need a recogniser, which %s trains first. pooling.start can name yours.",
            task.recipe.pooling.start,
        )
        train(task.start_recipe, corpus, task.start, devices=devices, resume=Path(task.start).exists(), device=device)


def _train_linear(task: "LinearTask", out: Path, resume: bool, wandb: bool, devices: int | None) -> Results | None:
    """A fit takes minutes and saves only at its end, so resuming starts it again."""
    recipe = task.recipe
    if (devices or 1) > 1:
        log.warning("A linear model is fitted in one process, on all cores. --devices has no effect.")
    with run_folder.claim(out, resume):
        if (out / checkpoint.BEST).exists():
            model = task.load(out / checkpoint.BEST, "cpu")
            run_folder.require_same_settings(out, model.about, recipe)
            if model.about.data_digest != task.data_digest():
                raise InputError(f"{out} was fitted to other rows. Use those, or another --out.")
        else:
            log.info("Fitting in %s: %s weights on %s.", out, recipe.pooling.method, "+".join(recipe.data.source))
            model = task.problem(recipe).fit(recipe)
            run_folder.write_recipe(out, recipe)
            model.save(out / checkpoint.BEST)
        run_folder.mark_finished(out)
        domains = list(filter(model.serves, recipe.data.source + recipe.data.target))
        results = _score(task, model, task.held_out(domains, recipe.data.score_split), out)
        if wandb and results:
            from speech_da.training.tracking import log_table

            keys = metrics_in(results["overall"])
            rows = [[name, *(figures[key] for key in keys)] for name, figures in results["domains"].items()]
            log_table(recipe, out, [["domain", *keys], *rows])
        return results


def _score(task: "Task | LinearTask", model: Any, to_score: Mapping[str, Any], out: Path) -> Results | None:
    recipe, split = task.recipe, task.recipe.data.score_split
    if not to_score:
        labels = "transcripts" if recipe.task == "speech" else "labels"
        log.info("No %s %s to score. Checkpoint: %s", split, labels, model.selection)
        return None
    results = {**task.evaluate(model, to_score), "split": split}
    write_results(out / checkpoint.RESULTS, results)
    return results


def _title(recipe: Recipe, module: AdaptationModule, hardware: dict[str, Any]) -> str:
    losses = " + ".join(["CTC" if recipe.task == "speech" else recipe.examples.labels, *module.objectives])
    adapting = f", adapting to {'+'.join(recipe.data.target)}" if recipe.adapts and recipe.data.target else ""
    millions = sum(weight.numel() for weight in module.parameters() if weight.requires_grad) / 1e6
    return (
        f"{losses} on {'+'.join(recipe.data.source)}{adapting}; {millions:.1f}M weights; {describe_hardware(hardware)}"
    )
