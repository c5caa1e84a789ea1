"""A corpus opened for a recipe, and one whole run on it: check the inputs, fit, then score the selected checkpoint."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from speech_da import checkpoint
from speech_da.config import Recipe
from speech_da.data.loaders import PlannedDataModule
from speech_da.devices import DeviceName
from speech_da.evaluation.results import Results, write_results
from speech_da.training import folder as run_folder
from speech_da.training.fit import fit
from speech_da.training.hardware import describe_hardware, is_first_rank, own_device, trainer_hardware
from speech_da.training.module import AdaptationModule
from speech_da.training.selection import Rule

log = logging.getLogger(__name__)


class Task(ABC):
    """`train` and `compare` treat speech, images and texts alike through it.

    Its methods take `recipe` or one that differs in its method, seed or choice among `recipe`'s domains.
    """

    recipe: Recipe  # with the domains spelled as in the corpus

    @abstractmethod
    def held_out(self, domains: Sequence[str], split: str) -> Mapping[str, Any]:
        """A split's labelled rows, checked, for each domain that has some."""

    @abstractmethod
    def digest(self, domain: str) -> str:
        """Changes when the domain's data does."""

    @abstractmethod
    def load(self, model: str | Path, device: str) -> Any: ...

    @abstractmethod
    def evaluate(self, model: Any, rows: Mapping[str, Any]) -> Results: ...

    def _score(self, model: Any, rows: Mapping[str, Any], out: Path) -> Results | None:
        split = self.recipe.data.score_split
        if not rows:
            labels = "transcripts" if self.recipe.task == "speech" else "labels"
            log.info("No %s %s to score. Checkpoint: %s", split, labels, model.selection)
            return None
        write_results(out / checkpoint.RESULTS, results := {**self.evaluate(model, rows), "split": split})
        return results


class NetworkTask(Task):
    """Its model is an encoder, a head and objectives."""

    fit = staticmethod(fit)

    @abstractmethod
    def data(self, recipe: Recipe) -> PlannedDataModule: ...

    @abstractmethod
    def module(self, recipe: Recipe, data: Any) -> AdaptationModule: ...

    def prepare(self, folder: Path, devices: int | None, device: DeviceName) -> None:
        """Makes, in `folder`, whatever all its runs start from."""

    def train(
        self,
        out: Path,
        devices: int | None = None,
        resume: bool = False,
        wandb: bool = False,
        device: DeviceName = None,
    ) -> Results | None:
        recipe, hardware = self.recipe, trainer_hardware(self.recipe, devices, device)
        run_folder.require_usable(out, resume)  # before the slower checks
        self.prepare(out, devices, device)
        data = self.data(recipe)
        rule = Rule(recipe, data.labelled_dev)
        to_score = self.held_out(recipe.data.source + recipe.data.target, recipe.data.score_split)
        with run_folder.claim(out, resume):
            module = self.module(recipe, data)
            title = f"{_describe(recipe, module)}; {describe_hardware(hardware)}"
            self.fit(recipe, module, data, rule, out, hardware, resume=resume, wandb=wandb, title=title)
            if not is_first_rank():
                return None
            run_folder.mark_finished(out)
            return self._score(self.load(out, str(own_device(hardware))), to_score, out)


def _describe(recipe: Recipe, module: AdaptationModule) -> str:
    losses = " + ".join(["CTC" if recipe.task == "speech" else recipe.examples.labels, *module.objectives])
    adapting = f", adapting to {'+'.join(recipe.data.target)}" if recipe.adapts and recipe.data.target else ""
    millions = sum(weight.numel() for weight in module.parameters() if weight.requires_grad) / 1e6
    return f"{losses} on {'+'.join(recipe.data.source)}{adapting}; {millions:.1f}M weights"
