"""Comparisons of partial pooling. A cell is one method, seed and amount of data, trained on all domains at once."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import count, product
from pathlib import Path
from typing import Any

import numpy as np

from speech_da import checkpoint
from speech_da.comparison.cell import Scored, by_target
from speech_da.comparison.plan import Cell, cell_digest, require_few_cells
from speech_da.comparison.report.scores import BASELINE, SELECTIONS
from speech_da.comparison.trials import Trials, finish_cell
from speech_da.config import Recipe
from speech_da.config.fields import POOLING_METHODS
from speech_da.config.schema import flatten
from speech_da.config.sections import Compare
from speech_da.errors import DivergedError, InputError
from speech_da.evaluation.results import Results
from speech_da.hierarchy import Hierarchy, level_name
from speech_da.intervals import resampled_ratios
from speech_da.linear.task import LinearTask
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


def means(rows: Sequence[Results], recipe: Recipe) -> list[Results]:
    """For each amount of data and method, the headline figure's mean over the trained domains and seeds.

    Its interval resamples each domain's test rows, alike for all methods, so that differences are paired.
    """
    domains, by_size = set(recipe.data.target) & set(recipe.data.source) or recipe.data.target, defaultdict(list)
    for row in (row for row in rows if row["target"] in domains):
        by_size[row["label_fraction"], row["minutes"]].append(row)
    found = []
    for (fraction, minutes), own in by_size.items():
        # Only the seeds that every method finished, or a method could gain by failing on a hard draw of the data.
        seeds = set.intersection(*({r["seed"] for r in own if r["method"] == row["method"]} for row in own))
        counts: dict[str, dict[str, Any]] = defaultdict(lambda: defaultdict(int))  # by method and domain
        for row in (row for row in own if row["seed"] in seeds):
            counts[row["method"]][row["target"]] += np.array(row["counts"])
        draws = {m: np.mean(list(map(resampled_ratios, by.values(), count())), axis=0) for m, by in counts.items()}
        for method, by_domain in counts.items():
            mean = {"label_fraction": fraction, "minutes": minutes, "method": method, **_with_interval(draws[method])}
            gap = _with_interval(draws[_OWN] - draws[method]) if _OWN in draws and method != _OWN else None
            found.append({**mean, "hierarchical_change": gap, "groups": sum(map(len, by_domain.values()))})
    return found


def _with_interval(draws: Any) -> Results:
    """`draws` holds a figure, then its resamples."""
    return {"value": float(draws[0]), "interval": np.percentile(draws[1:], [2.5, 97.5]).tolist()}


def _fit_linear(cell: Cell, task: LinearTask, folder: Path) -> tuple[Results, Scored, dict[float, Scored]]:
    recipe, problem = cell.recipe, task.problem(cell.recipe)
    model = problem.fit(recipe)
    model.save(folder / checkpoint.BEST)
    test = task.held_out(list(filter(model.serves, recipe.data.target)), recipe.data.score_split)
    path = {}
    for share in recipe.pooling.path if cell.method == _OWN else ():
        variances = _split(sum(model.variances), share, len(model.variances))
        fixed = {"pooling.variances": variances, "pooling.learn_variances": False, "pooling.rounds": 4}
        path[share] = by_target(task.evaluate(problem.fit(recipe.replace(fixed)), test))
    chosen = {"rule": model.selection, "model": checkpoint.BEST, **_prior(model.hierarchy, model.variances)}
    return {**chosen, "covariance": model.about.covariance}, by_target(task.evaluate(model, test)), path


def _train_adapters(
    cell: Cell, task: AccentTask, folder: Path, wandb: bool, device: str
) -> tuple[Results, Scored, dict[float, Scored]]:
    """A network has no mode to differentiate through, so its variances are those of the path's best point on dev."""
    recipe = cell.recipe
    test = task.held_out(recipe.data.target, recipe.data.score_split)

    def score(model: str | Path) -> Scored:
        return by_target(task.evaluate(task.load(model, device), test))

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
