"""One whole run: check the inputs, fit, then score the selected checkpoint."""

import logging
import os
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from speech_da import checkpoint
from speech_da.config import Recipe
from speech_da.evaluation.results import Results, write_results
from speech_da.training import folder as run_folder
from speech_da.training.fit import fit
from speech_da.training.hardware import describe_hardware, is_first_rank, trainer_hardware
from speech_da.training.keeper import Keeper
from speech_da.training.module import AdaptationModule
from speech_da.training.msda import fit_msda
from speech_da.training.selection import selection_rule
from speech_da.training.tasks import open_task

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
    hardware = trainer_hardware(recipe, devices)
    if is_first_rank():
        run_folder.require_usable(out, resume)  # before the slower checks
    data = task.data(recipe)
    rule = selection_rule(recipe, data.labelled_dev)
    split = recipe.data.score_split
    to_score = task.held_out(recipe.data.source + recipe.data.target, split)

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
        model = task.load(out, hardware["accelerator"])
        if not to_score:
            labels = "transcripts" if recipe.task == "speech" else "labels"
            log.info("No %s %s to score. Checkpoint: %s", split, labels, model.selection)
            return None
        results = {**task.evaluate(model, to_score), "split": split}
        write_results(out / run_folder.RESULTS, results)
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
