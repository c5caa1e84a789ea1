"""One whole run: check the inputs, fit, then score the selected checkpoint."""

import logging
import os
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from speech_da import checkpoint
from speech_da.config import Recipe
from speech_da.errors import InputError
from speech_da.evaluation.results import Results, write_results
from speech_da.metrics import metrics_in
from speech_da.training import folder as run_folder
from speech_da.training.fit import fit
from speech_da.training.hardware import describe_hardware, is_first_rank, trainer_hardware
from speech_da.training.keeper import Keeper
from speech_da.training.linear import LinearTask
from speech_da.training.module import AdaptationModule
from speech_da.training.msda import fit_msda
from speech_da.training.selection import selection_rule
from speech_da.training.tasks import AccentTask, Task, open_task

log = logging.getLogger(__name__)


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
    task, out = open_task(recipe, Path(corpus), one_run=True), Path(out)
    recipe = task.recipe
    if is_first_rank():
        run_folder.require_usable(out, resume)  # before the slower checks
    if isinstance(task, LinearTask):
        return _train_linear(task, out, resume, wandb, devices) if is_first_rank() else None
    hardware = trainer_hardware(recipe, devices)
    if isinstance(task, AccentTask):
        train_start(task, corpus, out, devices)
    data = task.data(recipe)
    rule = selection_rule(recipe, data.labelled_dev)
    to_score = task.held_out(recipe.data.source + recipe.data.target, recipe.data.score_split)

    with ExitStack() as stack:
        if is_first_rank():
            stack.enter_context(run_folder.claim(out, resume))
        saved = run_folder.resume_point(out, recipe, data.fingerprint()) if resume else None
        if not run_folder.is_finished(out, recipe, saved):
            module = task.module(recipe, data)
            if recipe.classifier.network != "msda":
                _announce(recipe, module, hardware, out, saved["step"] if saved else 0)
                fit(recipe, module, data, rule, out, hardware, saved, wandb)
            elif is_first_rank():
                run_folder.write_recipe(out, recipe)
                fit_msda(recipe, module, data, keeper := Keeper([rule]))
                keeper.kept[0].write(out / checkpoint.BEST, module)
        if not is_first_rank():
            return None
        return _score(task, task.load(out, hardware["accelerator"]), to_score, out)


def train_start(task: AccentTask, corpus: str | os.PathLike[str], folder: Path, devices: int | None) -> None:
    """Trains the recogniser that the adapters need, unless it exists. It is hidden, being no run of its own."""
    if task.start_recipe:
        task.start = str(folder / f".start-{task.start_digest[:8]}")
        log.info(
            "The adapters need a recogniser, which %s trains first. pooling.start can name yours.",
            task.recipe.pooling.start,
        )
        train(task.start_recipe, corpus, task.start, devices=devices, resume=Path(task.start).exists())


def _train_linear(task: LinearTask, out: Path, resume: bool, wandb: bool, devices: int | None) -> Results | None:
    """A fit takes minutes and saves only at its end, so resuming starts it again."""
    recipe = task.recipe
    if (devices or 1) > 1:
        log.warning("A linear model is fitted in one process, on all cores. --devices has no effect.")
    with run_folder.claim(out, resume):
        if (out / checkpoint.BEST).exists():
            model = task.load(out, "cpu")
            run_folder.require_same_settings(out, model.about, recipe)
            if model.about["data_digest"] != task.data_digest():
                raise InputError(f"{out} was fitted to other rows. Use those, or another --out.")
        else:
            log.info("Fitting in %s: %s weights on %s.", out, recipe.pooling.method, "+".join(recipe.data.source))
            model = task.problem(recipe).fit(recipe)
            run_folder.write_recipe(out, recipe)
            model.save(out / checkpoint.BEST)
        domains = list(filter(model.serves, recipe.data.source + recipe.data.target))
        results = _score(task, model, task.held_out(domains, recipe.data.score_split), out)
        if wandb and results:
            from speech_da.training.tracking import log_table

            keys = metrics_in(results["overall"])
            rows = [[name, *(figures[key] for key in keys)] for name, figures in results["domains"].items()]
            log_table(recipe, out, [["domain", *keys], *rows])
        return results


def _score(task: Task | LinearTask, model: Any, to_score: Mapping[str, Any], out: Path) -> Results | None:
    recipe, split = task.recipe, task.recipe.data.score_split
    if not to_score:
        labels = "transcripts" if recipe.task == "speech" else "labels"
        log.info("No %s %s to score. Checkpoint: %s", split, labels, model.selection)
        return None
    results = {**task.evaluate(model, to_score), "split": split}
    write_results(out / checkpoint.RESULTS, results)
    return results


def _announce(recipe: Recipe, module: AdaptationModule, hardware: dict[str, Any], out: Path, step: int) -> None:
    adapting = f", adapting to {'+'.join(recipe.data.target)}" if recipe.adapts and recipe.data.target else ""
    log.info(
        "%s %s: %s on %s%s; %.1fM weights; %s.",
        f"Resuming from step {step} in" if step else "Training in",
        out,
        " + ".join(["CTC" if recipe.task == "speech" else recipe.examples.labels, *module.objectives]),
        "+".join(recipe.data.source),
        adapting,
        sum(weight.numel() for weight in module.parameters() if weight.requires_grad) / 1e6,
        describe_hardware(hardware),
    )
