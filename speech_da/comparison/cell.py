"""Runs one cell: train at each point of the search, choose by each rule, and only then read the test split."""

import json
import logging
import math
import os
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any

from speech_da import checkpoint
from speech_da.comparison import analysis
from speech_da.comparison.plan import LAMBDA, MU, Cell
from speech_da.comparison.search import Point, best_point
from speech_da.errors import DivergedError
from speech_da.evaluation.results import FORMAT_VERSION, Results, write_results
from speech_da.manifest import speaker_key
from speech_da.metrics import metrics_in
from speech_da.report.scores import SELECTIONS
from speech_da.training import folder as run_folder
from speech_da.training.fit import fit
from speech_da.training.hardware import trainer_hardware
from speech_da.training.keeper import Keeper
from speech_da.training.msda import fit_msda
from speech_da.training.selection import selection_rule
from speech_da.training.tasks import Task

log = logging.getLogger(__name__)

RESULT = "cell.json"  # written last: a cell that has one is finished
_TRIAL = "trial.json"
_NAMES = {LAMBDA: "lambda", MU: "mu"}


def run_cell(cell: Cell, task: Task, folder: Path, wandb: bool) -> None:
    trials = _Trials(cell, task, folder, wandb)
    points = [best_point(cell.recipe, partial(trials.score, choice)) for choice in range(len(trials.choices))]
    rows, scored = [], {}
    for choice, ((target, selection), point) in enumerate(zip(trials.choices, points, strict=True)):
        if not (kept := trials.run(point)):
            raise DivergedError("Training diverged. Lower the learning rate, lambda or mu.")
        model = kept[choice]["model"]
        if (model, target) not in scored:
            scored[model, target] = _score(cell, task, folder / model, target, trials.hardware["accelerator"])
        rows.append(
            {
                **cell.identity(target),
                "selection": selection,
                **scored[model, target],
                **{name: point.get(key) for key, name in _NAMES.items()},
                **kept[choice],
            }
        )
    write_results(folder / RESULT, {"format_version": FORMAT_VERSION, "rows": rows})
    for unused in set(folder.glob("*/*.ckpt")) - {folder / row["model"] for row in rows}:
        unused.unlink()


class _Trials:
    """Trains at a point once, and keeps the best checkpoint for each of `choices`: a target and a rule."""

    def __init__(self, cell: Cell, task: Task, folder: Path, wandb: bool) -> None:
        self._cell, self._task, self._folder, self._wandb = cell, task, folder, wandb
        recipe = cell.recipe
        self.hardware, self._data = trainer_hardware(recipe, devices=1), task.data(recipe)
        self.choices = [(target, selection) for target in recipe.data.target for selection in SELECTIONS]
        rules = {"target-dev": "target-dev", "label-free": "label-free" if recipe.has_classes else "source-dev"}
        self._rules = [
            selection_rule(recipe.replace({"data.target": [t], "selection.rule": rules[s]}), self._data.labelled_dev)
            for t, s in self.choices
        ]

    def score(self, choice: int, point: Point) -> float:
        kept = self.run(point)
        return kept[choice]["selection_score"] if kept else math.inf

    def run(self, point: Point) -> list[Results]:
        """What was kept for each choice. A point that diverges keeps nothing, and the search goes on."""
        out = self._folder / ("-".join(f"{_NAMES[key]}{value:.6g}" for key, value in point.items()) or "run")
        if not (out / _TRIAL).exists():
            try:
                kept = self._train(point, out)
            except DivergedError as error:
                log.warning("%s: %s", out.name, error)
                kept = []
            write_results(out / _TRIAL, {"format_version": FORMAT_VERSION, "kept": kept})
            for name in (checkpoint.BEST, checkpoint.LAST):
                (out / name).unlink(missing_ok=True)
        return json.loads((out / _TRIAL).read_bytes())["kept"]

    def _train(self, point: Point, out: Path) -> list[Results]:
        recipe, data, keeper = self._cell.recipe.replace(point), self._data, Keeper(self._rules)
        module = self._task.module(recipe, data)
        out.mkdir(exist_ok=True)
        if recipe.classifier.network == "msda":
            fit_msda(recipe, module, data, keeper)
        else:
            saved = run_folder.resume_point(out, recipe, data.fingerprint())
            if saved and saved["step"] == recipe.trainer.max_steps:  # stopped between training and writing its choices
                keeper.load_state_dict(checkpoint.read_checkpoint(out / checkpoint.LAST)["callbacks"][keeper.state_key])
            else:
                if self._wandb:
                    os.environ["WANDB_NAME"] = f"{self._cell.name}/{out.name}"
                fit(recipe, module, data, selection_rule(recipe, ()), out, self.hardware, saved, self._wandb, [keeper])
        choices: list[Results] = []
        for _, kept in sorted(keeper.kept.items()):
            path = out / f"step{kept.step}.ckpt"
            if all(choice["step"] != kept.step for choice in choices):
                # Rules that choose one step share its file, which must own up to any of them that read labels.
                rules = [other.selection for other in keeper.kept.values() if other.step == kept.step]
                kept._replace(selection=" Also ".join(dict.fromkeys(rules))).write(path, module)
            model = path.relative_to(self._folder).as_posix()
            choices.append({"step": kept.step, "selection_score": kept.score, "rule": kept.selection, "model": model})
        return choices


def _score(cell: Cell, task: Task, path: Path, target: str, device: str) -> Results:
    model, data = task.load(path, device), cell.recipe.data
    results = task.evaluate(model, task.held_out([target], data.score_split))
    figures = results["overall"]
    dev = task.held_out([data.source[0], target], "dev")
    hidden = [model.representations(dev[name]).numpy() for name in dev]
    return {
        "metrics": {key: figures[key] for key in metrics_in(figures)},
        "intervals": {key: figures[f"{key}_ci"] for key in metrics_in(figures)},
        "errors": _errors(results),
        "proxy_a_distance": analysis.proxy_a_distance(*hidden) if len(hidden) == 2 else None,
        "projection": analysis.projection(*hidden) if len(hidden) == 2 else None,
    }


def _errors(results: Results) -> list[float]:
    """One for each independent unit, in the same order for every method: an example, or a speaker's WER."""
    if "examples" in results:
        return [example["error"] for example in results["examples"]]
    by_speaker = results["overall"]["resampled"] == "speakers"
    units: dict[Any, list[Results]] = defaultdict(list)
    for row, clip in enumerate(results["utterances"]):
        units[(by_speaker and speaker_key(clip["speaker"])) or row].append(clip)
    return [sum(c["word_errors"] for c in clips) / max(1, sum(c["words"] for c in clips)) for clips in units.values()]
