"""One whole run: check the inputs, fit, then score the selected checkpoint."""

import logging
import os
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from speech_da.audio import check_audio
from speech_da.config import Recipe
from speech_da.evaluation.results import Results, evaluate, write_results
from speech_da.inference import Recognizer
from speech_da.manifest import find_accent, read_split
from speech_da.training import folder as run_folder
from speech_da.training.build import build_data, build_module
from speech_da.training.fit import ENDLESS, fit
from speech_da.training.hardware import describe_hardware, is_first_rank, trainer_hardware
from speech_da.training.module import AdaptationModule
from speech_da.training.selection import SelectionRule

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
    corpus, out = Path(corpus), Path(out)
    recipe = _with_accents_as_in(corpus, recipe)
    hardware = trainer_hardware(recipe, devices)
    if is_first_rank():
        run_folder.require_usable(out, resume)  # before the slower checks
    data = build_data(recipe, corpus, ENDLESS)
    rule = SelectionRule.from_recipe(recipe, data.dev_accents)
    split = recipe.data.score_split
    held_out = read_split(corpus, recipe.data.source + recipe.data.target, split, transcribed_only=True)
    to_score = [utterance for rows in held_out.values() for utterance in rows]
    check_audio(to_score)

    with ExitStack() as stack:
        if is_first_rank():
            stack.enter_context(run_folder.claim(out, resume))
        saved = run_folder.resume_point(out, recipe, data.fingerprint()) if resume else None
        if not run_folder.is_finished(out, recipe, saved):
            module = build_module(recipe, data)
            _announce(recipe, module, hardware, out, saved["step"] if saved else 0)
            fit(recipe, module, data, rule, out, hardware, saved, wandb)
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


def _announce(recipe: Recipe, module: AdaptationModule, hardware: dict[str, Any], out: Path, step: int) -> None:
    adapting = f", adapting to {'+'.join(recipe.data.target)}" if recipe.adapts and recipe.data.target else ""
    log.info(
        "%s %s: %s on %s%s; %.1fM weights; %s.",
        f"Resuming from step {step} in" if step else "Training in",
        out,
        " + ".join(["CTC", *module.objectives]),
        "+".join(recipe.data.source),
        adapting,
        sum(weight.numel() for weight in module.parameters() if weight.requires_grad) / 1e6,
        describe_hardware(hardware),
    )
