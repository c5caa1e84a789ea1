"""A trained model of images or texts, without the training heads."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, Self

import torch
from torch import Tensor

from speech_da.batch import Batch, Encoded
from speech_da.data.vectors import VectorDataset, Vectors, scoring_batches
from speech_da.data_prep.examples.conll import SUFFIXES
from speech_da.data_prep.examples.rows import Examples
from speech_da.data_prep.examples.sets import Parts, read_inputs
from speech_da.data_prep.examples.texts import COUNT_SUFFIXES, as_texts
from speech_da.data_prep.sheets import SHEET_SUFFIXES
from speech_da.devices import DeviceName, choose_device
from speech_da.heads.classifier import Guess
from speech_da.models.classifier import Classifier, load_classifier


class Prediction(NamedTuple):
    """`label` is a class or a number. `probability` is the class's."""

    name: str
    label: str | float
    probability: float | None


class Predictor:
    """`selection` says how the checkpoint was chosen. `classes` is empty for a model that predicts numbers."""

    def __init__(self, network: Classifier, device: DeviceName = None) -> None:
        self.device = choose_device(device)
        self.encoder, self.head = network.encoder.to(self.device).eval(), network.head.to(self.device).eval()
        self.features, self.classes, self.selection = network.features, network.classes, network.selection

    @classmethod
    def load(cls, model: str | os.PathLike[str], device: DeviceName = None) -> Self:
        return cls(load_classifier(model), device)

    def predict(self, *inputs: str | os.PathLike[str]) -> list[Prediction]:
        """For every row of each file or folder. A model of texts takes any other string as a text."""
        predictions = []
        for examples in map(self._read, inputs):
            guesses = dict(zip(examples.names, self.score(examples, with_labels=False), strict=True))
            for name in in_natural_order(guesses):
                predictions.append(Prediction(name, self.label_of(guesses[name]), guesses[name].confidence))
        return predictions

    def read(self, path: Path) -> dict[str, Parts]:
        """By domain."""
        return read_inputs(path, self.features)

    def label_of(self, guess: Guess) -> str | float:
        return self.classes[int(guess.value)] if self.classes else guess.value

    def score(self, examples: Examples, with_labels: bool = True) -> list[Guess]:
        vectors = Vectors(self.features(examples), examples.targets(self.classes) if with_labels else None)
        return [guess for batch, encoded in self._encode(vectors) for guess in self.head.score(encoded, batch)]

    def representations(self, examples: Examples) -> Tensor:
        """`[N, H]`, the last hidden layer."""
        return torch.cat([e.layers[-1][:, 0].cpu() for _, e in self._encode(Vectors(self.features(examples)))])

    def _read(self, given: str | os.PathLike[str]) -> Examples:
        if isinstance(given, str) and not self.features.image_size and not names_a_path(given):
            return as_texts([given], [None], [given])
        domains = self.read(Path(given))
        return Examples.join([examples for parts in domains.values() for examples in parts.values()])

    @torch.no_grad()
    def _encode(self, vectors: Vectors) -> Iterator[tuple[Batch, Encoded]]:
        dataset = VectorDataset([(vectors, 0)])
        for draws in scoring_batches(range(vectors.rows)):
            batch = dataset[draws].to(self.device)
            encoded = self.encoder(batch)
            encoded.log_probs = self.head.log_probs(encoded)
            yield batch, encoded


def names_a_path(text: str) -> bool:
    """A mistyped path must give an error, and not a class for its letters."""
    known = text.lower().endswith((".txt", *SHEET_SUFFIXES, *COUNT_SUFFIXES, *SUFFIXES["tags"], *SUFFIXES["parses"]))
    one_word = len(text.split()) == 1 and bool(re.search(r"[/\\]|\.[a-zA-Z]+$", text))
    return known or one_word or os.path.exists(text)  # noqa: PTH110  (a Path refuses a long text)


def in_natural_order(names: Iterable[str]) -> list[str]:
    """Line 2 comes before line 10."""
    return sorted(names, key=lambda name: re.sub(r"[0-9]+", lambda number: number[0].zfill(20), name))
