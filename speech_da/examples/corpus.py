"""A corpus of images or texts, split and read as a recipe says."""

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
from speech_da.errors import InputError
from speech_da.evaluation.results import Results
from speech_da.examples import scoring, sets
from speech_da.examples.rows import Examples, Features, classes_of, label_key
from speech_da.manifest import accent_key
from speech_da.training.task import Task

log = logging.getLogger(__name__)


class ExampleCorpus(Task):
    """The features of texts are fitted on every domain's train split, so all runs on a corpus share them."""

    def __init__(self, recipe: Recipe, corpus: Path, one_run: bool = False) -> None:
        settings = recipe.examples
        found = self._find(recipe, corpus)

        def parts(name: str) -> Any:
            return found[name]() if callable(found[name]) else found[name]

        if settings.tasks:
            (name,) = _spelled(list(found), corpus, [settings.tasks_from], "examples.tasks_from")
            found = sets.one_against_rest(parts(name), settings.tasks, name)
        self.recipe = with_domains(recipe, partial(_spelled, list(found), corpus), one_run)
        wanted = found if recipe.task == "texts" else dict.fromkeys(self.recipe.data.source + self.recipe.data.target)
        self._splits: dict[str, dict[str, Examples]] = {n: sets.with_splits(parts(n), n) for n in wanted}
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

    def evaluate(self, model: Any, rows: Mapping[str, Examples]) -> Results:
        return scoring.evaluate(model, rows)

    def digest(self, domain: str) -> str:
        digest = hashlib.sha256(repr(self._features).encode())
        for split, examples in sorted(self._splits[domain].items()):
            digest.update(b"".join([split.encode(), *examples.digests(), repr(examples.labels).encode()]))
        return digest.hexdigest()

    def _find(self, recipe: Recipe, corpus: Path) -> dict[str, Any]:
        """Each domain's parts, or for images a way to read them."""
        if recipe.task == "images":
            return sets.image_domains(corpus, recipe.examples.image_size)
        return sets.text_domains(corpus, recipe.examples.vocabulary)

    def _trained_on(self, recipe: Recipe) -> torch.Tensor:
        return torch.tensor([key for rows in self._source(recipe).values() for key in rows.fingerprints()])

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


def _spelled(found: list[str], corpus: Path, names: Sequence[str], key: str) -> list[str]:
    if means_all(names):
        return found
    spellings = {**{accent_key(name): name for name in found}, **{name: name for name in found}}
    if unknown := [name for name in names if accent_key(name) not in spellings]:
        raise InputError(f"{corpus}: has no domain {unknown[0]!r}. Set {key} from: {', '.join(found)}.")
    return [spellings.get(name) or spellings[accent_key(name)] for name in names]
