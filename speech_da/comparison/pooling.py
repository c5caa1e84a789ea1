"""Comparisons of partial pooling. A cell is one method, seed and amount of data, trained on all domains at once."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from speech_da import checkpoint
from speech_da.comparison.plan import Cell, cell_digest, require_few_cells
from speech_da.comparison.report.scores import BASELINE, SELECTIONS
from speech_da.comparison.trials import Trials, finish_cell
from speech_da.config import Recipe
from speech_da.config.fields import POOLING_METHODS
from speech_da.config.schema import flatten
from speech_da.config.sections import Compare
from speech_da.errors import DivergedError, InputError
from speech_da.evaluation.results import Results, with_units
from speech_da.hierarchy import Hierarchy, level_name
from speech_da.intervals import resampled_ratios
from speech_da.linear.task import LinearTask
from speech_da.metrics import counted_rows, metrics_in
from speech_da.training.speech import AccentTask

_OWN = "hierarchical"


def plan_cells(recipe: Recipe, digests: Mapping[str, str]) -> list[Cell]:
    """The hierarchical cell, which also walks the path and so takes longest, comes first."""
    axes, is_speech = recipe.compare, recipe.task == "speech"
    allowed = [*POOLING_METHODS, *([BASELINE] if is_speech else [])]
    if other := [method for method in axes.methods if method not in allowed]:
        raise InputError(f"compare.methods has {other[0]}, but this recipe pools. Choose from: {', '.join(allowed)}.")
    if "separate" in axes.methods and not set(recipe.data.target) & set(recipe.data.source):
        raise InputError("`separate` has no weights for a target that is no source. Leave it out of compare.methods.")
    key, given = ("pooling.minutes", axes.minutes) if is_speech else ("examples.label_fraction", axes.label_fractions)
    sizes = dict.fromkeys(given or [recipe.flat()[key]])
    methods = sorted(dict.fromkeys(axes.methods), key=lambda method: method != _OWN)
    require_few_cells(axes.seeds * len(sizes) * len(methods))
    cells = {}
    for seed, size, method in product(range(recipe.seed, recipe.seed + axes.seeds), sizes, methods):
        changes = {"seed": seed, key: size, "pooling.method": method}
        if method == BASELINE:  # the starting model, whatever the seed and the data
            changes = {key: None}
        elif is_speech:
            changes |= {"selection.rule": "last", "selection.patience": None}  # the cell applies its own rule
        own = recipe.replace({**flatten(Compare().model_dump(), "compare."), **changes})
        words = [method, f"seed{own.seed}", *([f"{size:g}"] if given and method != BASELINE else [])]
        name = f"{'-'.join(words)}-{cell_digest(own, list(digests.values()))}"
        cells[name] = Cell(name, method, own)
    return list(cells.values())


def run_cell(cell: Cell, task: LinearTask | AccentTask, folder: Path, wandb: bool, device: str) -> None:
    """Each row holds its scores at the points of `pooling.path` too. Those are shown, and choose nothing."""
    if isinstance(task, LinearTask):
        chosen, scored, path = _fit_linear(cell, task, folder)
    else:
        chosen, scored, path = _train_adapters(cell, task, folder, wandb, device)
    rows = [
        {
            **cell.identity(target),
            "selection": SELECTIONS[0],
            **figures,
            **chosen,
            "path": [{"shared": share, "metrics": there[target]["metrics"]} for share, there in path.items()],
        }
        for target, figures in scored.items()
    ]
    finish_cell(folder, rows)


def means(rows: Sequence[Results], domains: Sequence[str]) -> list[Results]:
    """For each amount of data and method, the headline figure's mean over `domains` and seeds.

    Its interval resamples each domain's test rows, alike for all methods, so that differences are paired.
    """
    counts: dict[Any, dict[str, dict[str, list[Any]]]] = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    for row in rows:
        if row["target"] in domains:
            counts[row["label_fraction"], row["minutes"]][row["method"]][row["target"]].append(row["counts"])
    found = []
    for (fraction, minutes), by_method in counts.items():
        draws = {}  # the mean itself, then its resamples
        for method, by_domain in by_method.items():
            each = (resampled_ratios(np.sum(seeds, axis=0), seed) for seed, seeds in enumerate(by_domain.values()))
            draws[method] = np.mean(list(each), axis=0)
        for method, own in draws.items():
            gap = _with_interval(draws[_OWN] - own) if _OWN in draws and method != _OWN else None
            size = {"label_fraction": fraction, "minutes": minutes}
            found.append({**size, "method": method, **_with_interval(own), "hierarchical_change": gap})
    return found


def _with_interval(draws: Any) -> Results:
    return {"value": float(draws[0]), "interval": np.percentile(draws[1:], [2.5, 97.5]).tolist()}


Scored = dict[str, Results]  # by target


def _fit_linear(cell: Cell, task: LinearTask, folder: Path) -> tuple[Results, Scored, dict[float, Scored]]:
    recipe, problem = cell.recipe, task.problem(cell.recipe)
    model = problem.fit(recipe)
    model.save(folder / checkpoint.BEST)
    test = task.held_out(list(filter(model.serves, recipe.data.target)), recipe.data.score_split)
    path = {}
    for share in recipe.pooling.path if cell.method == _OWN else ():
        variances = _split(sum(model.variances), share, len(model.variances))
        fixed = {"pooling.variances": variances, "pooling.learn_variances": False, "pooling.rounds": 4}
        path[share] = _by_target(task.evaluate(problem.fit(recipe.replace(fixed)), test))
    chosen = {"rule": model.selection, "model": checkpoint.BEST, **_prior(model.hierarchy, model.variances)}
    return {**chosen, "covariance": model.about.covariance}, _by_target(task.evaluate(model, test)), path


def _train_adapters(
    cell: Cell, task: AccentTask, folder: Path, wandb: bool, device: str
) -> tuple[Results, Scored, dict[float, Scored]]:
    """A network has no mode to differentiate through, so its variances are those of the path's best point on dev."""
    recipe = cell.recipe
    test = task.held_out(recipe.data.target, recipe.data.score_split)

    def score(model: str | Path) -> Scored:
        return _by_target(task.evaluate(task.load(model, device), test))

    if cell.method == BASELINE:
        return {"rule": "the starting model.", "model": None, "variances": {}, "shared": None}, score(task.start), {}
    trials = Trials(cell, task, folder, wandb, device, [{"selection.rule": "source-dev"}])
    points: dict[float, Results] = {}
    if cell.method == _OWN and recipe.pooling.learn_variances:
        variances = task.variances(recipe)
        points = {s: {"pooling.variances": _split(sum(variances), s, len(variances))} for s in recipe.pooling.path}
    runs = {share: trials.run(f"shared{share:g}", point) for share, point in points.items()}
    kept = {share: run[0] for share, run in (runs or {0.0: trials.run("run", {})}).items() if run}
    if not kept:
        raise DivergedError("Training diverged. Lower the learning rate or pooling.variances.")
    best = min(kept, key=lambda share: kept[share]["selection_score"])
    scored = {share: score(folder / run["model"]) for share, run in kept.items()}
    stored = checkpoint.read_checkpoint(folder / kept[best]["model"])[checkpoint.KEY]["accent_adapters"]
    prior = _prior(Hierarchy(**stored["hierarchy"]), stored["variances"], stored["speakers"])
    rule = f"step {kept[best]['step']}, by the lowest {recipe.selection.metric} on every accent's dev transcripts."
    return {**kept[best], "rule": rule, **prior}, scored[best], scored if points else {}


def _split(total: float, shared: float, levels: int) -> list[float]:
    return [shared * total, (1 - shared) * total / (levels - 1)]


def _prior(hierarchy: Hierarchy, variances: Sequence[float], speakers: bool = False) -> Results:
    """`shared` is its place on the path: the shared level's part of the variance."""
    depth = max(map(len, hierarchy.levels))
    names = [level_name(level, depth) for level in hierarchy.levels]
    if speakers and depth == 2:
        names = [{"part 1": "accent", "domain": "speaker"}.get(name, name) for name in names]
    by_level = dict(zip(names, variances, strict=True))
    return {"variances": by_level, "shared": by_level.get("shared", 0) / sum(variances)}


def _by_target(results: Results) -> Scored:
    """`counts` holds the headline figure's two sums for each independent unit: an example, or a speaker."""
    keys, scored = metrics_in(results["overall"]), {}
    for target, figures in results["domains"].items():
        units: dict[Any, Any] = defaultdict(lambda: np.zeros(2, dtype=int))
        for number, row in enumerate(results.get("examples", ())):
            if row.get("domain") == target:
                units[number] += row[keys[0]]
        for unit, row in with_units(row for row in counted_rows(results).values() if row["accent"] == target):
            units[unit] += (row["word_errors"], row["words"])
        scored[target] = {
            "metrics": {key: figures[key] for key in keys},
            "intervals": {key: figures[f"{key}_ci"] for key in keys},
            "counts": [sums.tolist() for sums in units.values()],
        }
    return scored
