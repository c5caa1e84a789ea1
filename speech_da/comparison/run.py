"""One whole comparison: check the data, run the cells that are not finished, and gather the results."""

import json
import logging
import os
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path

import torch

from speech_da import checkpoint
from speech_da.comparison import analysis, pooling, workers
from speech_da.comparison.plan import Cell, plan_cells
from speech_da.comparison.report import flat_rows, write_comparison_report
from speech_da.comparison.report.scores import SELECTIONS
from speech_da.comparison.trials import RESULT
from speech_da.config import Recipe
from speech_da.devices import DeviceName, note_cpu_only, parse_device
from speech_da.errors import InputError, missing_extra
from speech_da.evaluation.results import FORMAT_VERSION, Results, write_results
from speech_da.examples.task import ExampleTask
from speech_da.linear.task import LinearTask
from speech_da.metrics import METRICS, metrics_in
from speech_da.terminal import progress_bar
from speech_da.training import folder as run_folder
from speech_da.training.hardware import device_of_rank, trainer_hardware
from speech_da.training.speech import AccentTask, SpeechTask
from speech_da.training.task import NetworkTask, Task

log = logging.getLogger(__name__)

CELLS = "cells"
_BULKY = ("errors", "projection", "counts")  # of a row: they stay in its cell's file


def compare(
    recipe: Recipe,
    corpus: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    devices: int | None = None,
    wandb: bool = False,
    device: DeviceName = None,
) -> Results:
    """Compare into the folder `out`, as `speech-da compare` does. The results list the cells that `failed`.

    Cells run in other processes, so a script must call this under `if __name__ == "__main__":`.
    """
    out = Path(out)
    if recipe.compare.search == "optuna" and not find_spec("optuna"):
        raise missing_extra("A search with Optuna", "optuna")
    if out.is_file() or (any(out.glob("[!.]*")) and not (out / CELLS).is_dir()):
        raise InputError(f"{out} holds something other than a comparison. Give --out a new folder.")
    place = _device(recipe, devices, device)
    task = open_task(recipe, Path(corpus))
    sizes = _labelled_rows(task)
    plan = pooling.plan_cells if recipe.pools else plan_cells
    cells = plan(task.recipe, {domain: task.digest(domain) for domain in sizes})
    (out / CELLS).mkdir(parents=True, exist_ok=True)
    with run_folder.lock(out):
        if isinstance(task, NetworkTask):
            task.prepare(out / CELLS, 1, place)
        group = os.environ.get("WANDB_RUN_GROUP", out.resolve().name) if wandb else None
        errors = _run(cells, task, out / CELLS, place, devices, group)
        results = _gather(task.recipe, cells, errors, sizes, out)
        write_results(out / checkpoint.RESULTS, results)
        write_comparison_report(results, out)
        if wandb:
            from speech_da.training.tracking import log_table

            log_table(task.recipe, out, flat_rows(results), group)
    return results


def open_task(recipe: Recipe, corpus: Path) -> Task:
    if recipe.task == "speech":
        return (AccentTask if recipe.pools else SpeechTask)(recipe, corpus)
    return (LinearTask if recipe.pools else ExampleTask)(recipe, corpus)


def _device(recipe: Recipe, devices: int | None, asked: DeviceName) -> str:
    """Where the cells run. Plain `cuda` means every card."""
    if recipe.pools and recipe.task != "speech":
        note_cpu_only(asked, "A linear model")
        return "cpu"
    named = parse_device(recipe.trainer.accelerator if asked is None else asked)
    # Unless it is named, a Mac's one GPU gives way to a cell for each core.
    kind = trainer_hardware(recipe, 1, named or ("auto" if torch.cuda.device_count() else "cpu"))["accelerator"]
    if (devices or 1) > 1:
        device_of_rank(named or kind, devices or 1, 0)  # refuses more GPUs than there are
    return str(named or kind)


def _labelled_rows(task: Task) -> dict[str, dict[str, int]]:
    """How many each domain has in each split. It finds what would fail every cell before any has started."""
    data = task.recipe.data
    if not data.target:
        raise InputError("data.target is empty, so there is nothing to compare on. Name domains, or `all`.")
    domains = list(dict.fromkeys(data.source + data.target))
    if len(domains) == 1:
        log.warning("The only domain is %s, so nothing moves from one domain to another.", domains[0])
    splits = {split: task.held_out(domains, split) for split in ("train", "dev", "test")}
    needs = {"data.source": (data.source, ("train", "dev")), "data.target": (data.target, ("dev", data.score_split))}
    for key, (names, needed) in needs.items():
        for name in names:
            if lacking := [split for split in needed if name not in splits[split]]:
                raise InputError(
                    f"{name} has no labelled {lacking[0]} rows, which `compare` needs. Add some, or set {key} to "
                    f"other domains, from: {', '.join(other for other in domains if other != name)}."
                )
    return {name: {split: len(rows.get(name, ())) for split, rows in splits.items()} for name in domains}


def _run(
    cells: Sequence[Cell], task: Task, folder: Path, device: str, devices: int | None, group: str | None
) -> dict[str, str]:
    """Returns the errors of the cells that failed, by name."""
    waiting = [cell for cell in cells if not (folder / cell.name / RESULT).exists()]
    done, errors, said = len(cells) - len(waiting), {}, set()
    slots = workers.slots(device, devices, len(waiting))
    running = f"; running {len(waiting)}, {len(slots)} at a time on {device.upper()}" if waiting else ""
    log.info("%d cells in %s, %d finished already%s.", len(cells), folder.parent, done, running)
    with progress_bar() as bar:
        progress = bar.add_task("Comparing", total=len(cells), completed=done)
        for number, (cell, error) in enumerate(workers.run_cells(waiting, task, folder, slots, group), start=done + 1):
            bar.advance(progress)
            for warning in workers.warnings_of(folder / cell.name):
                if warning not in said:
                    log.warning("%s", warning)
                    said.add(warning)
            if error:
                errors[cell.name] = error
                log.warning("%s failed. %s See %s.", cell.name, error, folder / cell.name / workers.LOG)
            else:
                log.info("%d of %d: %s", number, len(cells), _describe(cell, _rows(folder, cell)))
    return errors


def _describe(cell: Cell, rows: Sequence[Results]) -> str:
    key = metrics_in(rows[0]["metrics"])[0]
    scores = [f"{r['target']} {METRICS[key].show(r['metrics'][key])}" for r in rows if r["selection"] == SELECTIONS[0]]
    fraction = f", {rows[0]['label_fraction']:.0%} of labels" if rows[0]["label_fraction"] < 1 else ""
    if rows[0].get("minutes"):
        fraction = f", {rows[0]['minutes']:g} min an accent"
    return (
        f"{cell.method} from {rows[0]['source']}, seed {cell.recipe.seed}{fraction}. "
        f"{METRICS[key].title} by {SELECTIONS[0]}: {', '.join(scores)}"
    )


def _rows(folder: Path, cell: Cell) -> list[Results]:
    rows = json.loads((folder / cell.name / RESULT).read_bytes())["rows"]
    return [{**row, "model": row["model"] and f"{CELLS}/{cell.name}/{row['model']}"} for row in rows]


def _gather(
    recipe: Recipe, cells: Sequence[Cell], errors: Mapping[str, str], sizes: Mapping[str, Results], out: Path
) -> Results:
    rows = [row for cell in cells if cell.name not in errors for row in _rows(out / CELLS, cell)]
    return {
        "format_version": FORMAT_VERSION,
        "recipe": recipe.model_dump(mode="json"),
        "labelled_rows": sizes,
        "rows": [{key: value for key, value in row.items() if key not in _BULKY} for row in rows],
        "failed": [
            {**cell.identity(target), "error": errors[cell.name]}
            for cell in cells
            if cell.name in errors
            for target in cell.recipe.data.target
        ],
        "warnings": list(dict.fromkeys(w for cell in cells for w in workers.warnings_of(out / CELLS / cell.name))),
        **({"means": pooling.means(rows, recipe)} if recipe.pools else _analyses(recipe, rows)),
    }


def _analyses(recipe: Recipe, rows: Sequence[Results]) -> Results:
    most_labels = max((row["label_fraction"] for row in rows), default=1)
    headline = [row for row in rows if row["label_fraction"] == most_labels]
    return {
        "t_tests": {rule: analysis.t_tests([r for r in headline if r["selection"] == rule]) for rule in SELECTIONS},
        "projections": [
            {key: row[key] for key in ("source", "target", "method", "projection")}
            for row in headline
            if row["projection"] and (row["seed"], row["selection"]) == (recipe.seed, SELECTIONS[0])
        ],
    }
