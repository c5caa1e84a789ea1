"""Runs one cell: train at each point of the search, choose by each rule, and only then read the test split."""

import math
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from speech_da.comparison import analysis
from speech_da.comparison.plan import LAMBDA, MU, Cell
from speech_da.comparison.report.scores import SELECTIONS
from speech_da.comparison.search import Point, best_point
from speech_da.comparison.trials import Trials, finish_cell
from speech_da.errors import DivergedError
from speech_da.evaluation.summary import Results, with_units
from speech_da.metrics import counted_rows, each_once, metrics_in
from speech_da.training.task import NetworkTask

_NAMES = {LAMBDA: "lambda", MU: "mu"}

Scored = dict[str, Results]  # by target


def run_cell(cell: Cell, task: NetworkTask, folder: Path, wandb: bool, device: str) -> None:
    choices = [(target, selection) for target in cell.recipe.data.target for selection in SELECTIONS]
    rules = {"target-dev": "target-dev", "label-free": "label-free" if cell.recipe.has_classes else "source-dev"}
    keys = [{"data.target": [target], "selection.rule": rules[selection]} for target, selection in choices]
    trials = Trials(cell, task, folder, wandb, device, keys)

    def run(point: Point) -> list[Results]:
        return trials.run("-".join(f"{_NAMES[key]}{value:.6g}" for key, value in point.items()) or "run", point)

    def dev_score(choice: int, point: Point) -> float:
        return kept[choice]["selection_score"] if (kept := run(point)) else math.inf

    points = [best_point(cell.recipe, partial(dev_score, choice)) for choice in range(len(choices))]
    rows, scored = [], {}
    for choice, ((target, selection), point) in enumerate(zip(choices, points, strict=True)):
        if not (kept := run(point)):
            raise DivergedError("Training diverged. Lower the learning rate, lambda or mu.")
        model = kept[choice]["model"]
        if (model, target) not in scored:
            scored[model, target] = _score(cell, task, folder / model, target, device)
        weights = {name: point.get(key) for key, name in _NAMES.items()}
        rows.append(cell.identity(target) | {"selection": selection} | scored[model, target] | weights | kept[choice])
    finish_cell(folder, rows)


def _score(cell: Cell, task: NetworkTask, path: Path, target: str, device: str) -> Results:
    model, data = task.load(path, device), cell.recipe.data
    figures = by_target(task.evaluate(model, task.held_out([target], data.score_split)))[target]
    hidden = [model.representations(rows).numpy() for rows in task.held_out([data.source[0], target], "dev").values()]
    return {
        "errors": [errors / max(1, size) for errors, size in figures.pop("counts")],
        **figures,
        "proxy_a_distance": analysis.proxy_a_distance(*hidden) if len(hidden) == 2 else None,
        "projection": analysis.projection(*hidden) if len(hidden) == 2 else None,
    }


def by_target(results: Results) -> Scored:
    """`counts` holds the two sums behind the headline figure, or a network's error, for each example or speaker."""
    keys, scored = metrics_in(results["overall"]), {}
    for target, figures in results["domains"].items():
        examples = [row for row in results.get("examples", ()) if row["domain"] == target]
        clips = {n: row for n, row in counted_rows(results, once=False).items() if row["accent"] == target}
        units: dict[Any, Any] = defaultdict(lambda: np.zeros(2, dtype=int))
        for unit, row in with_units(each_once(clips).values()):
            units[unit] += (row["word_errors"], row["words"])
        scored[target] = {
            "metrics": {key: figures[key] for key in keys},
            "intervals": {key: figures[f"{key}_ci"] for key in keys},
            "counts": [row.get(keys[0]) or [row["error"], 1] for row in examples]
            or [s.tolist() for s in units.values()],
        }
    return scored
