"""A corpus opened for a recipe. `train` and `compare` treat speech, images and texts alike through it."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import permutations
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from speech_da.audio import check_audio
from speech_da.config import Recipe
from speech_da.data import SpeechDataModule, VectorDataModule, Vectors
from speech_da.data.loaders import PlannedDataModule
from speech_da.data_prep import example_sets
from speech_da.errors import InputError
from speech_da.evaluation.predictions import evaluate_predictor
from speech_da.evaluation.results import Results, evaluate
from speech_da.examples import Examples, Features, classes_of, label_key
from speech_da.inference import Predictor, Recognizer
from speech_da.manifest import Utterance, accent_folders, accent_key, find_accent, read_split
from speech_da.models.build import build_classifier
from speech_da.training.build import assemble_classifier, build_data, build_module, seeded
from speech_da.training.fit import ENDLESS
from speech_da.training.module import AdaptationModule

ALL = "all"  # as data.source or data.target, every domain in the corpus


class Task(Protocol):
    """Its methods take `recipe` or one that differs in its method, seed or choice among `recipe`'s domains."""

    recipe: Recipe  # with the domains spelled as in the corpus

    def data(self, recipe: Recipe) -> PlannedDataModule: ...

    def module(self, recipe: Recipe, data: Any) -> AdaptationModule: ...

    def held_out(self, domains: Sequence[str], split: str) -> Mapping[str, Any]:
        """A split's labelled rows, checked, for each domain that has some."""

    def load(self, model: Path, device: str) -> Any: ...

    def evaluate(self, model: Any, rows: Mapping[str, Any]) -> Results: ...

    def digest(self, domain: str) -> str:
        """Changes when the domain's data does."""


def open_task(recipe: Recipe, corpus: Path, one_run: bool = False) -> Task:
    """For `one_run`, `all` leaves out the domains named in the other role: a target's labels must not be trained on."""
    return (SpeechTask if recipe.task == "speech" else ExampleTask)(recipe, corpus, one_run)


class SpeechTask:
    def __init__(self, recipe: Recipe, corpus: Path, one_run: bool) -> None:
        self._corpus = corpus

        def spelled(names: Sequence[str], _: str) -> list[str]:
            folders = accent_folders(corpus) if _means_all(names) else [find_accent(corpus, name) for name in names]
            return [folder.name for folder in folders]

        self.recipe = _with_domains(recipe, spelled, one_run)

    def data(self, recipe: Recipe) -> SpeechDataModule:
        return build_data(recipe, self._corpus, ENDLESS)

    def module(self, recipe: Recipe, data: SpeechDataModule) -> AdaptationModule:
        return build_module(recipe, data)

    def held_out(self, domains: Sequence[str], split: str) -> dict[str, list[Utterance]]:
        by_accent = read_split(self._corpus, domains, split, transcribed_only=True)
        check_audio([utterance for rows in by_accent.values() for utterance in rows])
        return by_accent

    def load(self, model: Path, device: str) -> Recognizer:
        return Recognizer.load(model, device)

    def evaluate(self, model: Recognizer, rows: Mapping[str, list[Utterance]]) -> Results:
        return evaluate(model, [utterance for utterances in rows.values() for utterance in utterances])

    def digest(self, domain: str) -> str:
        manifests = sorted((self._corpus / domain).glob("*.jsonl"))
        return hashlib.sha256(b"\0".join(manifest.read_bytes() for manifest in manifests)).hexdigest()


class ExampleTask:
    """The features of texts are fitted on every domain's train split, so all runs on a corpus share them."""

    def __init__(self, recipe: Recipe, corpus: Path, one_run: bool) -> None:
        settings = recipe.examples
        found: dict[str, Any]  # each domain's parts, or for images a way to read them
        if recipe.task == "images":
            found = example_sets.image_domains(corpus, settings.image_size)
        else:
            found = example_sets.text_domains(corpus, settings.vocabulary)

        def parts(name: str) -> Any:
            return found[name]() if callable(found[name]) else found[name]

        if settings.tasks:
            (name,) = _spelled(list(found), corpus, [settings.tasks_from], "examples.tasks_from")
            found = example_sets.one_against_rest(parts(name), settings.tasks, name)
        self.recipe = _with_domains(recipe, partial(_spelled, list(found), corpus), one_run)
        wanted = found if recipe.task == "texts" else dict.fromkeys(self.recipe.data.source + self.recipe.data.target)
        self._splits: dict[str, dict[str, Examples]] = {n: example_sets.with_splits(parts(n), n) for n in wanted}
        if _means_all(recipe.data.source) and (teachers := self.held_out(self.recipe.data.source, "train")):
            self.recipe = self.recipe.replace({"data.source": list(teachers)})
        if recipe.task == "images":
            self._features = Features(settings.image_size**2, settings.image_size)
        else:
            texts = Examples.join([splits["train"] for splits in self._splits.values()])
            self._features = Features.for_texts(texts, settings.vocabulary, settings.weighting == "tf-idf")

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

    def held_out(self, domains: Sequence[str], split: str) -> dict[str, Examples]:
        found = {name: self._splits[name][split].labelled() for name in domains if split in self._splits[name]}
        return {name: rows for name, rows in found.items() if len(rows)}

    def load(self, model: Path, device: str) -> Predictor:
        return Predictor.load(model, device)

    def evaluate(self, model: Predictor, rows: Mapping[str, Examples]) -> Results:
        return evaluate_predictor(model, rows)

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


def _with_domains(recipe: Recipe, spelled: Callable[[Sequence[str], str], list[str]], one_run: bool) -> Recipe:
    given = {"data.source": recipe.data.source, "data.target": recipe.data.target}
    domains = {key: spelled(names, key) for key, names in given.items()}
    for key, other in permutations(given):
        if one_run and _means_all(given[key]):
            domains[key] = [name for name in domains[key] if name not in domains[other]] or domains[key]
    return recipe.replace(domains)


def _means_all(names: Sequence[str]) -> bool:
    return [name.casefold() for name in names] == [ALL]


def _spelled(found: list[str], corpus: Path, names: Sequence[str], key: str) -> list[str]:
    if _means_all(names):
        return found
    spellings = {**{accent_key(name): name for name in found}, **{name: name for name in found}}
    if unknown := [name for name in names if accent_key(name) not in spellings]:
        raise InputError(f"{corpus}: has no domain {unknown[0]!r}. Set {key} from: {', '.join(found)}.")
    return [spellings.get(name) or spellings[accent_key(name)] for name in names]
