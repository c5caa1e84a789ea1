"""A corpus of images, texts or sentences, split and read as a recipe says, and the networks that train on it."""

import hashlib
import logging
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from speech_da.config import Recipe
from speech_da.config.domains import means_all, with_domains
from speech_da.data import VectorDataModule, Vectors
from speech_da.data_prep.examples import sets as example_sets
from speech_da.data_prep.examples.rows import Examples, Features, classes_of, label_key
from speech_da.errors import InputError
from speech_da.evaluation.predictions import evaluate_predictor
from speech_da.evaluation.results import Results
from speech_da.heads import RegressionHead
from speech_da.inference import Predictor
from speech_da.manifest import accent_key
from speech_da.models import MLP, LadderEncoder
from speech_da.models.classifier import Classifier, build_classifier
from speech_da.objectives import Ladder, Objective
from speech_da.training.build import module_for, objectives_for, seeded
from speech_da.training.class_labels import ClassLabeller
from speech_da.training.fit import ENDLESS
from speech_da.training.module import AdaptationModule

log = logging.getLogger(__name__)


class ExampleCorpus:
    """The features of texts are fitted on every domain's train split, so all runs on a corpus share them."""

    def __init__(self, recipe: Recipe, corpus: Path, one_run: bool) -> None:
        settings = recipe.examples
        found: dict[str, Any]  # each domain's parts, or for images a way to read them
        if recipe.task == "images":
            found = example_sets.image_domains(corpus, settings.image_size)
        elif recipe.task == "texts":
            found = example_sets.text_domains(corpus, settings.vocabulary)
        else:
            found = example_sets.sentence_domains(corpus, recipe.task)

        def parts(name: str) -> Any:
            return found[name]() if callable(found[name]) else found[name]

        if settings.tasks:
            (name,) = _spelled(list(found), corpus, [settings.tasks_from], "examples.tasks_from")
            found = example_sets.one_against_rest(parts(name), settings.tasks, name)
        self.recipe = with_domains(recipe, partial(_spelled, list(found), corpus), one_run)
        wanted = found if recipe.task == "texts" else dict.fromkeys(self.recipe.data.source + self.recipe.data.target)
        self._splits: dict[str, dict[str, Examples]] = {n: example_sets.with_splits(parts(n), n) for n in wanted}
        if means_all(recipe.data.source) and (teachers := self.held_out(self.recipe.data.source, "train")):
            if recipe.pools and (unused := [name for name in self.recipe.data.source if name not in teachers]):
                log.warning("%s: no labelled training rows were found, so nothing is learned there.", ", ".join(unused))
            self.recipe = self.recipe.replace({"data.source": list(teachers)})
        if recipe.pools and means_all(recipe.data.target):
            scored = self.held_out(self.recipe.data.target, recipe.data.score_split)
            self.recipe = self.recipe.replace({"data.target": list(scored)})
        self._features = Features(0)  # sentences have their model's own
        if recipe.task == "images":
            self._features = Features(settings.image_size**2, settings.image_size, light_on_dark=settings.light_on_dark)
        elif recipe.task == "texts":
            texts = Examples.join([splits["train"] for splits in self._splits.values()])
            self._features = Features.for_texts(texts, settings.vocabulary, settings.weighting == "tf-idf")

    def held_out(self, domains: Sequence[str], split: str) -> dict[str, Examples]:
        found = {name: self._splits[name][split].labelled() for name in domains if split in self._splits[name]}
        return {name: rows for name, rows in found.items() if len(rows)}

    def digest(self, domain: str) -> str:
        digest = hashlib.sha256(repr(self._features).encode())
        for split, examples in sorted(self._splits[domain].items()):
            digest.update(b"".join([split.encode(), *examples.digests(), repr(examples.labels).encode()]))
        return digest.hexdigest()

    def _source(self, recipe: Recipe) -> dict[str, Examples]:
        """A smaller fraction's rows are among a larger one's, and every class keeps its share."""
        source = self.held_out(recipe.data.source, "train")
        if unlabelled := [name for name in recipe.data.source if name not in source]:
            raise InputError(f"{unlabelled[0]} has no labels to train on. Set data.source to domains that have.")
        if (fraction := recipe.examples.label_fraction) == 1:
            return source
        for name, examples in source.items():
            order = np.random.default_rng(recipe.seed).permutation(len(examples))
            keys = np.array([label_key(examples.labels[row] or "") if recipe.has_classes else "" for row in order])
            groups = [order[keys == key] for key in np.unique(keys)]
            source[name] = examples.take(row for rows in groups for row in rows[: max(1, round(fraction * len(rows)))])
        return source

    def _classes(self, recipe: Recipe) -> list[str]:
        if not recipe.has_classes:
            return []
        source = Examples.join(list(self.held_out(recipe.data.source, "train").values()))
        classes = classes_of(source)
        if not 2 <= len(classes) <= len(source) / 2:
            raise InputError(
                f"{'+'.join(recipe.data.source)} has {len(classes)} classes in {len(source)} training rows. It needs "
                "two or more, with several rows each. If the labels are quantities, set examples.labels=numbers."
            )
        return classes


class ExampleTask(ExampleCorpus):
    def data(self, recipe: Recipe) -> VectorDataModule:
        data, source, classes = recipe.data, self._source(recipe), self._classes(recipe)

        def vectors(examples: Examples) -> Vectors:
            return Vectors(self._features(examples), examples.targets(classes) if all(examples.labels) else None)

        if lacking := [name for name in data.source + data.target if "dev" not in self._splits[name]]:
            raise InputError(f"{lacking[0]} has too few distinct rows to set some aside as dev. Add more.")
        return VectorDataModule(
            {name: vectors(rows) for name, rows in source.items()},
            {name: Vectors(self._features(self._splits[name]["train"])) for name in data.target if recipe.adapts},
            {name: vectors(self._splits[name]["dev"]) for name in data.source + data.target},
            batch_size=data.batch_size,
            target_batch_size=data.target_batch_size,
            source_only_batches=recipe.source_only_batches,
            workers=data.workers,
            batches_per_epoch=ENDLESS,
            seed=recipe.seed,
        )

    def module(self, recipe: Recipe, data: VectorDataModule) -> AdaptationModule:
        with seeded(recipe.seed):
            network = build_classifier(recipe, self._features, self._classes(recipe))
            return assemble_classifier(recipe, network, data)

    def load(self, model: Path, device: str) -> Predictor:
        return Predictor.load(model, device)

    def evaluate(self, model: Predictor, rows: Mapping[str, Examples]) -> Results:
        return evaluate_predictor(model, rows)


def assemble_classifier(recipe: Recipe, network: Classifier, data: VectorDataModule) -> AdaptationModule:
    """The same for images and texts. Ladder brings its own objective, and mSDA has none."""
    encoder, objectives = network.encoder, dict[str, Objective]()
    domains, targets = data.domains, torch.from_numpy(data.train_set.targets[data.train_set.labelled])
    if isinstance(network.head, RegressionHead):
        network.head.mean.fill_(targets.mean())
        network.head.spread.fill_(targets.std(correction=0) or 1)
    if isinstance(encoder, LadderEncoder):
        objectives["ladder"] = Ladder(encoder.widths, recipe.classifier.ladder_costs)
    elif isinstance(encoder, MLP):
        shares = (targets.bincount() / len(targets)).tolist() if network.classes else []
        labeller = ClassLabeller(shares, recipe.objectives.self_training.min_confidence)
        objectives = objectives_for(recipe, encoder, network.head, len(domains), labeller, len(network.classes), None)
    return module_for(recipe, encoder, network.head, objectives, domains, network.about)


def _spelled(found: list[str], corpus: Path, names: Sequence[str], key: str) -> list[str]:
    if means_all(names):
        return found
    spellings = {**{accent_key(name): name for name in found}, **{name: name for name in found}}
    if unknown := [name for name in names if accent_key(name) not in spellings]:
        raise InputError(f"{corpus}: has no domain {unknown[0]!r}. Set {key} from: {', '.join(found)}.")
    return [spellings.get(name) or spellings[accent_key(name)] for name in names]
