"""Trains a cell's network once for each setting that is tried, and keeps what each selection rule chooses."""

import json
import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from speech_da import checkpoint
from speech_da.comparison.plan import Cell
from speech_da.errors import DivergedError
from speech_da.evaluation.results import FORMAT_VERSION, Results, write_results
from speech_da.training.checkpoints import Choice
from speech_da.training.folder import mark_finished
from speech_da.training.hardware import trainer_hardware
from speech_da.training.selection import Rule
from speech_da.training.task import NetworkTask

log = logging.getLogger(__name__)

RESULT = "cell.json"  # written last: a cell that has one is finished
_TRIAL = "trial.json"


class Trials:
    """Each of `choices` is the recipe keys that make one selection rule."""

    def __init__(
        self,
        cell: Cell,
        task: NetworkTask,
        folder: Path,
        wandb: bool,
        device: str,
        choices: Sequence[Mapping[str, Any]],
    ) -> None:
        self._cell, self._task, self._folder, self._wandb = cell, task, folder, wandb
        self._hardware, self._data = trainer_hardware(cell.recipe, 1, device), task.data(cell.recipe)
        self._rules = [Rule(cell.recipe.replace(choice), self._data.labelled_dev) for choice in choices]

    def run(self, name: str, point: Mapping[str, Any]) -> list[Results]:
        """What was kept for each choice. A point that diverges keeps nothing, and the search goes on."""
        out = self._folder / name
        if not (out / _TRIAL).exists():
            try:
                kept = self._train(point, out)
            except DivergedError as error:
                log.warning("%s: %s", out.name, error)
                kept = []
            write_results(out / _TRIAL, {"format_version": FORMAT_VERSION, "kept": kept})
            (out / checkpoint.LAST).unlink(missing_ok=True)
        return json.loads((out / _TRIAL).read_bytes())["kept"]

    def _train(self, point: Mapping[str, Any], out: Path) -> list[Results]:
        recipe, data, choices = self._cell.recipe.replace(point), self._data, list(map(Choice, self._rules))
        module = self._task.module(recipe, data)
        if self._wandb:
            os.environ["WANDB_NAME"] = f"{self._cell.name}/{out.name}"
        self._task.fit(recipe, module, data, None, out, self._hardware, resume=True, wandb=self._wandb, others=choices)
        mark_finished(out)
        for step, choice in {choice.step: choice for choice in choices}.items():
            # Rules that choose one step share its file, which must own up to any of them that read labels.
            rules = dict.fromkeys(other.selection for other in choices if other.step == step)
            choice.write(out / f"step{step}.ckpt", module, " Also ".join(rules))
        return [
            {"step": c.step, "selection_score": c.score, "rule": c.selection, "model": f"{out.name}/step{c.step}.ckpt"}
            for c in choices
        ]


def finish_cell(folder: Path, rows: Sequence[Results]) -> None:
    """Writes its result, and removes the checkpoints that no row chose."""
    write_results(folder / RESULT, {"format_version": FORMAT_VERSION, "rows": rows})
    for unused in set(folder.glob("*/*.ckpt")) - {folder / row["model"] for row in rows if row["model"]}:
        unused.unlink()
