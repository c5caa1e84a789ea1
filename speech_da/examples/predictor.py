"""A trained model of images or texts: what it reads, and what it answers."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from speech_da import checkpoint
from speech_da.about import About
from speech_da.batch import Batch, Encoded
from speech_da.data_prep.sheets import SHEET_SUFFIXES
from speech_da.devices import DeviceName, choose_device
from speech_da.errors import InputError
from speech_da.examples.heads import Guess
from speech_da.examples.networks import build_network
from speech_da.examples.rows import Counts, Examples, Features
from speech_da.examples.sets import Parts, read_inputs
from speech_da.examples.texts import COUNT_SUFFIXES, as_texts
from speech_da.examples.vectors import VectorDataset, Vectors, scoring_batches
from speech_da.models.build import load_weights


class Prediction(NamedTuple):
    """`label` is a class or a number. `probability` is the class's."""

    name: str
    label: str | float
    probability: float | None


class BasePredictor(ABC):
    """`selection` says how it was chosen. `classes` is empty for a model that predicts something else."""

    features: Features
    classes: Sequence[str]
    _suffixes: tuple[str, ...] = (".txt", *SHEET_SUFFIXES, *COUNT_SUFFIXES)

    def __init__(self, about: About) -> None:
        self.about, self.task, self.selection = about, about.recipe.task, about.selection

    @abstractmethod
    def answers(self, examples: Examples, domain: str) -> list[Any]: ...

    @abstractmethod
    def score(self, examples: Examples, domain: str) -> tuple[Counts, list[dict[str, Any]]]:
        """Of labelled rows, with what a results file says of each."""

    @abstractmethod
    def check_domains(self, domains: Sequence[str], asked: bool = False) -> None:
        """Before it answers for these, which the user has `asked` for or the inputs name."""

    def predict(self, *inputs: str | os.PathLike[str], domain: str | None = None) -> list[Any]:
        """A `Prediction` for each text or image, or each `Sentence` with its tags or tree.

        An input is a file or folder, or for texts and tags any other string. `domain` overrides the inputs' own.
        """
        predictions = []
        for given in inputs:
            is_text = isinstance(given, str) and self.task != "images" and not self._names_a_path(given)
            domains: Mapping[str, Parts] = {"": {None: self._text(str(given))}} if is_text else self.read(Path(given))
            self.check_domains([domain] if domain else list(filter(None, domains)), asked=bool(domain))
            found = dict[str, Any]()
            for name, parts in domains.items():
                examples = Examples.join(list(parts.values()))
                found.update(zip(examples.names, self.answers(examples, domain or name), strict=True))
            predictions += [found[name] for name in sorted(found, key=_line_2_before_line_10)]
        return predictions

    def read(self, path: Path) -> dict[str, Parts]:
        """By domain."""
        return read_inputs(path, self.features)

    def _text(self, text: str) -> Examples:
        if not text.strip():
            raise InputError("An input is empty. Give a text or a file.")
        return as_texts([text], [None], [text])

    def _names_a_path(self, text: str) -> bool:
        """A mistyped path must give an error, and not a class for its letters."""
        one_word = len(text.split()) == 1 and bool(re.search(r"[/\\]|\.[a-zA-Z]+$", text))
        return one_word or text.lower().endswith(self._suffixes) or os.path.exists(text)  # noqa: PTH110 (too long for a Path)


class Predictor(BasePredictor):
    """A network, without its training heads, from a run folder or a checkpoint file."""

    def __init__(self, model: str | os.PathLike[str], device: DeviceName = None) -> None:
        if (kind := checkpoint.kind_of(model)) != "classifier":
            remedy = "Use `transcribe`, or name" if kind == "speech" else "Here, name"
            raise InputError(f"{model}: is a {kind} model. {remedy} a network for images or texts.")
        super().__init__(about := checkpoint.about_in(stored := checkpoint.read_model(model)))
        self.features, self.classes, self.device = Features(**about.features), about.classes, choose_device(device)
        with torch.device("meta"):
            encoder, head = build_network(about.recipe, self.features.size, len(self.classes))
        load_weights(encoder, head, stored)
        self.encoder, self.head = encoder.to(self.device).eval(), head.to(self.device).eval()

    def answers(self, examples: Examples, domain: str) -> list[Prediction]:
        guesses = zip(examples.names, self._guesses(examples, None), strict=True)
        return [Prediction(name, self._label(guess), guess.confidence) for name, guess in guesses]

    def score(self, examples: Examples, domain: str) -> tuple[Counts, list[dict[str, Any]]]:
        guesses = zip(examples.labels, self._guesses(examples, examples.targets(self.classes)), strict=True)
        rows: list[Any] = [{"label": label, "prediction": self._label(g), "error": g.error} for label, g in guesses]
        if self.classes:
            return {"accuracy": [(1 - row["error"], 1) for row in rows]}, rows
        return {"rmse": [(row["error"], 1) for row in rows]}, rows

    def check_domains(self, domains: Sequence[str], asked: bool = False) -> None:
        if asked:
            raise InputError("--domain is for a model with weights for each domain, and this is none. Leave it out.")

    def representations(self, examples: Examples) -> Tensor:
        """`[N, H]`, the last hidden layer."""
        return torch.cat([encoded.layers[-1][:, 0].cpu() for _, encoded in self._encode(examples, None)])

    def _label(self, guess: Guess) -> str | float:
        return self.classes[int(guess.value)] if self.classes else guess.value

    def _guesses(self, examples: Examples, targets: Any) -> list[Guess]:
        return [g for batch, encoded in self._encode(examples, targets) for g in self.head.score(encoded, batch)]

    @torch.no_grad()
    def _encode(self, examples: Examples, targets: Any) -> Iterator[tuple[Batch, Encoded]]:
        dataset = VectorDataset([(Vectors(self.features(examples), targets), 0)])
        for draws in scoring_batches(range(len(examples))):
            batch = dataset[draws].to(self.device)
            encoded = self.encoder(batch)
            encoded.log_probs = self.head.log_probs(encoded)
            yield batch, encoded


def _line_2_before_line_10(name: str) -> str:
    return re.sub(r"[0-9]+", lambda number: number[0].zfill(20), name)
