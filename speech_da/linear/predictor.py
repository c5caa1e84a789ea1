"""A fitted linear model with the weights of all its domains."""

import copy
import logging
import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from torch import Tensor

from speech_da import checkpoint
from speech_da.about import About
from speech_da.devices import DeviceName, note_cpu_only
from speech_da.errors import InputError
from speech_da.examples.predictor import BasePredictor, Predictor
from speech_da.examples.rows import Counts, Examples, Features
from speech_da.examples.sets import Parts
from speech_da.hierarchy import Hierarchy, parts_of
from speech_da.linear.conll import SUFFIXES, as_examples, sentence_domains, split_in, split_words
from speech_da.linear.logistic import LogisticRegression
from speech_da.linear.parser import Parser
from speech_da.linear.tagger import Tagger

log = logging.getLogger(__name__)

_MODELS: dict[str, Any] = {"texts": LogisticRegression, "images": LogisticRegression, "tags": Tagger, "parses": Parser}


def load_predictor(model: str | os.PathLike[str], device: DeviceName = None) -> BasePredictor:
    """A linear model, or a network for images or texts."""
    if checkpoint.kind_of(model) != "linear":
        return Predictor(model, device)
    note_cpu_only(device, "A linear model")
    stored = copy.deepcopy(checkpoint.read_model(model))  # or its tensors would keep the file mapped
    return PooledPredictor(stored["state_dict"]["offsets"], checkpoint.about_in(stored))


class PooledPredictor(BasePredictor):
    """`offsets` is `[groups, weights]`. `variances` are by level, and `selection` says where they came from."""

    _suffixes = (*BasePredictor._suffixes, *SUFFIXES["tags"], *SUFFIXES["parses"])

    def __init__(self, offsets: Tensor, about: About) -> None:
        super().__init__(about)
        self.offsets, self.hierarchy, self.variances = offsets, Hierarchy(**about.hierarchy), about.variances
        self.model, self.classes = _MODELS[self.task](**about.linear), about.linear.get("classes", ())
        self.features = Features(**about.linear["features"]) if self.classes else Features(0)

    def save(self, path: Path) -> None:
        checkpoint.write_checkpoint(path, {"state_dict": {"offsets": self.offsets}, checkpoint.KEY: self.about.data})

    def serves(self, domain: str) -> bool:
        """Only a model with `separate` weights has none for a domain that it never saw."""
        return any(self.hierarchy.membership(domain))

    def weights(self, domain: str = "") -> Tensor:
        """A domain that was never seen gets its parents' weights."""
        if not self.serves(domain):
            names = ", ".join(map(str, self.hierarchy.domains))
            raise InputError(f"This model has separate weights, and none for {domain!r}. Give --domain from: {names}.")
        return self.offsets[self.hierarchy.membership(domain)].sum(dim=0)

    def answers(self, examples: Examples, domain: str) -> list[Any]:
        return self.model.predict(self.weights(domain), examples)

    def score(self, examples: Examples, domain: str) -> tuple[Counts, list[dict[str, Any]]]:
        counts = self.model.counts(self.answers(examples, domain), examples)
        return counts, [{key: list(pairs[row]) for key, pairs in counts.items()} for row in range(len(examples))]

    def read(self, path: Path) -> dict[str, Parts]:
        """By domain. Sentences are in the model's domain that their folders are named after, if there is one."""
        if self.classes:
            return super().read(path)
        above = (path if path.is_dir() else path.parent).absolute().parts
        folders = tuple(name for name in above if not (name.isalpha() and split_in(name)))
        domains: dict[str, Parts] = defaultdict(dict)
        for name, parts in sentence_domains(path, self.task).items():
            own = domains[self._best_known(folders, name)]
            for split, rows in parts.items():
                own[split] = Examples.join([own[split], rows]) if split in own else rows
        return dict(domains)

    def check_domains(self, domains: Sequence[str], asked: bool = False) -> None:
        """Says which domains get only their parents' weights."""
        known = ", ".join(map(str, self.hierarchy.domains))
        unknown = [name for name in domains if self.serves(name) and not self.hierarchy.has_own(name)]
        if unknown and len(self.hierarchy.levels) > 1:
            log.info("Using only shared weights for %s. The model's domains are: %s.", ", ".join(unknown), known)

    def _best_known(self, folders: tuple[str, ...], name: str) -> str:
        """The end of a path that has the most weights in the model, however much of the path was typed."""
        depth = max(len(parts_of(domain)) for domain in self.hierarchy.domains)
        ends = [whole[-size:] for whole in (folders + parts_of(name), folders) for size in range(depth, 0, -1)]
        known = Hierarchy.of(self.hierarchy.domains) if len(self.hierarchy.levels) == 1 else self.hierarchy
        return max([name, *map("/".join, ends)], key=lambda domain: sum(known.membership(domain)))

    def _text(self, text: str) -> Examples:
        if self.task == "parses":
            raise InputError(f"{text}: no such file. The parser reads CoNLL-U files that have parts of speech.")
        return (
            as_examples([split_words(text)], [text], "tags")
            if self.task == "tags" and text.strip()
            else super()._text(text)
        )
