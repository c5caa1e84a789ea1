"""Trains a network on images or texts."""

from pathlib import Path
from typing import Any

import torch

from speech_da import checkpoint
from speech_da.about import About
from speech_da.config import Recipe
from speech_da.errors import InputError
from speech_da.examples.corpus import ExampleCorpus
from speech_da.examples.heads import ClassLabeller, RegressionHead
from speech_da.examples.ladder import Ladder, LadderEncoder
from speech_da.examples.loaders import VectorDataModule
from speech_da.examples.msda_fit import fit_msda
from speech_da.examples.networks import MLP, build_network
from speech_da.examples.predictor import Predictor
from speech_da.examples.rows import Examples
from speech_da.examples.vectors import Vectors
from speech_da.objectives import Objective
from speech_da.training.build import module_for, objectives_for, seeded
from speech_da.training.checkpoints import Choice
from speech_da.training.fit import fit
from speech_da.training.folder import resume_point, write_recipe
from speech_da.training.hardware import is_first_rank
from speech_da.training.module import AdaptationModule
from speech_da.training.task import NetworkTask


class ExampleTask(ExampleCorpus, NetworkTask):
    def data(self, recipe: Recipe) -> VectorDataModule:
        data, source, classes = recipe.data, self._source(recipe), self._classes(recipe)

        def vectors(examples: Examples) -> Vectors:
            return Vectors(self._features(examples), examples.targets(classes) if all(examples.labels) else None)

        if lacking := [name for name in data.source + data.target if "dev" not in self._splits[name]]:
            raise InputError(f"{lacking[0]} has too few distinct rows to set some aside as dev. Add more.")
        return VectorDataModule(
            recipe,
            {name: vectors(rows) for name, rows in source.items()},
            {name: Vectors(self._features(self._splits[name]["train"])) for name in data.target if recipe.adapts},
            {name: vectors(self._splits[name]["dev"]) for name in data.source + data.target},
        )

    def module(self, recipe: Recipe, data: VectorDataModule) -> AdaptationModule:
        """Ladder brings its own objective, and mSDA has none."""
        classes, targets = self._classes(recipe), torch.from_numpy(data.train_set.targets[data.train_set.labelled])
        objectives = dict[str, Objective]()
        with seeded(recipe.seed):
            encoder, head = build_network(recipe, self._features.size, len(classes))
            if isinstance(head, RegressionHead):
                head.mean.fill_(targets.mean())
                head.spread.fill_(targets.std(correction=0) or 1)
            if isinstance(encoder, LadderEncoder):
                objectives["ladder"] = Ladder(encoder.widths, recipe.classifier.ladder_costs)
            elif isinstance(encoder, MLP):
                shares = (targets.bincount() / len(targets)).tolist() if classes else []
                labeller = ClassLabeller(shares, recipe.objectives.self_training.min_confidence)
                objectives = objectives_for(recipe, encoder, head, len(data.domains), labeller, len(classes), None)
        about = About(features=vars(self._features), classes=classes, trained_on=self._trained_on(recipe))
        return module_for(recipe, encoder, head, objectives, data.domains, about)

    @staticmethod
    def fit(recipe: Recipe, module: Any, data: Any, rule: Any, out: Path, hardware: Any, **options: Any) -> None:
        """mSDA takes no gradient steps, so no Trainer is involved."""
        if recipe.classifier.network != "msda":
            fit(recipe, module, data, rule, out, hardware, **options)
        elif is_first_rank():
            if options["resume"]:
                resume_point(out, recipe, module.about)  # refuses a finished run
            write_recipe(out, recipe)
            fit_msda(recipe, module, data, [choice := Choice(rule)] if rule else options["others"])
            if rule:
                choice.write(out / checkpoint.BEST, module, choice.selection)

    def load(self, model: str | Path, device: str) -> Predictor:
        return Predictor(model, device)
