"""A fitted linear model with the weights of all its domains."""

import copy
import logging
import os
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor

from speech_da import checkpoint
from speech_da.about import About
from speech_da.data_prep.examples.conll import as_examples, split_words
from speech_da.data_prep.examples.rows import Examples, Features
from speech_da.data_prep.examples.sets import Parts, read_inputs, sentence_domains, split_in
from speech_da.data_prep.examples.texts import as_texts
from speech_da.errors import InputError
from speech_da.hierarchy import Hierarchy, parts_of
from speech_da.inference.predictor import Prediction, in_natural_order, names_a_path
from speech_da.linear.base import LinearModel
from speech_da.linear.logistic import LogisticRegression
from speech_da.linear.parser import Parser
from speech_da.linear.tagger import Tagger

log = logging.getLogger(__name__)

_MODELS: dict[str, Any] = {"texts": LogisticRegression, "images": LogisticRegression, "tags": Tagger, "parses": Parser}


class PooledPredictor:
    """`offsets` is `[groups, weights]`. `variances` are by level, and `selection` says where they came from."""

    def __init__(self, model: LinearModel, hierarchy: Hierarchy, offsets: Tensor, about: Mapping[str, Any]) -> None:
        self.model, self.hierarchy, self.offsets, self.about = model, hierarchy, offsets, About(about)
        self.task, self.selection, self.variances = self.about.recipe.task, self.about.selection, self.about.variances

    @classmethod
    def load(cls, model: str | os.PathLike[str]) -> Self:
        if checkpoint.kind_of(model) != "linear":
            raise InputError(
                f"{model}: is no model of a `pooling/` recipe for texts, images, tags or parses. Name one."
            )
        stored = copy.deepcopy(checkpoint.read_model(model))  # or its tensors would keep the file mapped
        about = checkpoint.about_in(stored)
        linear = _MODELS[about.recipe.task](**about.linear)
        return cls(linear, Hierarchy(**about.hierarchy), stored["state_dict"]["offsets"], about)

    def save(self, path: Path) -> None:
        model: Any = self.model
        about = About(self.about, format_version=checkpoint.FORMAT_VERSION, hierarchy=asdict(self.hierarchy))
        about.linear = {field.name: getattr(model, field.name) for field in fields(model)}
        checkpoint.write_checkpoint(path, {"state_dict": {"offsets": self.offsets}, checkpoint.KEY: about.data})

    def count_trained_on(self, examples: Examples) -> int:
        """How many of the rows have the input of a training row."""
        return int(torch.isin(fingerprints(examples), self.about.trained_on).sum())

    def serves(self, domain: str) -> bool:
        """Only a model with `separate` weights has none for a domain that it never saw."""
        return any(self.hierarchy.membership(domain))

    def weights(self, domain: str = "") -> Tensor:
        """A domain that was never seen gets its parents' weights."""
        if not self.serves(domain):
            names = ", ".join(map(str, self.hierarchy.domains))
            raise InputError(f"This model has separate weights, and none for {domain!r}. Give --domain from: {names}.")
        return self.offsets[self.hierarchy.membership(domain)].sum(dim=0)

    def predict(self, *inputs: str | os.PathLike[str], domain: str | None = None) -> list[Any]:
        """A `Prediction` for each text or image, or each `Sentence` with its tags or tree.

        An input is a file or folder, or for texts and tags any other string. `domain` overrides the inputs' own.
        """
        predictions: list[Any] = []
        for given in inputs:
            found, domains = dict[str, Any](), self._read_text(given) or self.read(Path(given))
            self.note_unknown([domain] if domain else [name for name in domains if name])
            for name, parts in domains.items():
                examples = Examples.join(list(parts.values()))
                found |= dict(
                    zip(examples.names, self.model.predict(self.weights(domain or name), examples), strict=True)
                )
            for name in in_natural_order(found):
                predictions.append(Prediction(name, *found[name]) if isinstance(found[name], tuple) else found[name])
        return predictions

    def read(self, path: Path) -> dict[str, Parts]:
        """By domain. Sentences are in the model's domain that their folders are named after, if there is one."""
        if isinstance(self.model, LogisticRegression):
            return read_inputs(path, Features(**self.model.features))
        folders = tuple(
            name for name in (path if path.is_dir() else path.parent).absolute().parts if not _is_split(name)
        )
        domains: dict[str, Parts] = defaultdict(dict)
        for name, parts in sentence_domains(path, self.task).items():
            own = domains[self._best_known(folders, name)]
            for split, rows in parts.items():
                own[split] = Examples.join([own[split], rows]) if split in own else rows
        return dict(domains)

    def note_unknown(self, domains: list[str]) -> None:
        """Says which domains get only their parents' weights."""
        known = list(map(str, self.hierarchy.domains))
        unknown = [name for name in domains if self.serves(name) and not self.hierarchy.has_own(name)]
        if unknown and len(self.hierarchy.levels) > 1:
            log.info(
                "Using only shared weights for %s. The model's domains are: %s.", ", ".join(unknown), ", ".join(known)
            )

    def _best_known(self, folders: tuple[str, ...], name: str) -> str:
        """The end of a path that has the most weights in the model, however much of the path was typed."""
        depth = max(len(parts_of(domain)) for domain in self.hierarchy.domains)
        ends = [whole[-size:] for whole in (folders + parts_of(name), folders) for size in range(depth, 0, -1)]
        known = Hierarchy.of(self.hierarchy.domains) if len(self.hierarchy.levels) == 1 else self.hierarchy
        return max([name, *map("/".join, ends)], key=lambda domain: sum(known.membership(domain)))

    def _read_text(self, given: str | os.PathLike[str]) -> dict[str, Parts]:
        if not isinstance(given, str) or names_a_path(given) or self.task == "images":
            return {}
        if self.task == "parses":
            raise InputError(f"{given}: no such file. The parser reads CoNLL-U files that have parts of speech.")
        if not given.strip():
            raise InputError("An input is empty. Give a text or a file.")
        if self.task == "tags":
            return {"": {None: as_examples([split_words(given)], [given], self.task)}}
        return {"": {None: as_texts([given], [None], [given])}}


def fingerprints(examples: Examples) -> Tensor:
    return torch.tensor([int.from_bytes(digest[:7]) for digest in examples.digests()], dtype=torch.long)


def _is_split(folder: str) -> bool:
    return folder.isalpha() and bool(split_in(folder))
