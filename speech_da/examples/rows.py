"""Images or texts with their labels, and the features that turn them into vectors."""

import hashlib
import math
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from scipy import sparse

from speech_da.errors import InputError, raise_problems

Matrix = Any  # [N, D] in float32: a NumPy array or a SciPy CSR matrix
Counts = dict[str, list[tuple[float, float]]]  # by metric, each row's numerator and denominator

UNLABELLED = ("unlabelled", "unlabeled")  # as the name of a folder, or the end of a file's
_TEXT_NORM = 10  # a text has about a hundred terms, so their values come out near 1, as counts and pixels do


@dataclass(frozen=True)
class Examples:
    """`inputs` holds grey images `[N, S, S]`, texts or sentences as objects `[N]`, or sparse term counts `[N, D]`."""

    inputs: Any
    labels: Sequence[str | None]  # None where there is none
    names: Sequence[str]  # where each came from

    def __len__(self) -> int:
        return len(self.names)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(
            stack([part.inputs for part in parts]),
            [label for part in parts for label in part.labels],
            [name for part in parts for name in part.names],
        )

    def take(self, rows: Iterable[int]) -> "Examples":
        picked = np.fromiter(rows, dtype=np.int64)
        return Examples(self.inputs[picked], [self.labels[row] for row in picked], [self.names[row] for row in picked])

    def labelled(self) -> "Examples":
        return self.take(row for row, label in enumerate(self.labels) if label is not None)

    def digests(self) -> Iterator[bytes]:
        """Equal for equal inputs."""
        if sparse.issparse(self.inputs):
            columns = (np.split(part, self.inputs.indptr[1:-1]) for part in (self.inputs.indices, self.inputs.data))
            contents = (terms.astype(np.int64).tobytes() + n.tobytes() for terms, n in zip(*columns, strict=True))
        else:
            contents = (row.encode() if isinstance(row, str) else row.tobytes() for row in self.inputs)
        return (hashlib.sha256(content).digest() for content in contents)

    def fingerprints(self) -> list[int]:
        """Short enough for a checkpoint to list its training rows by."""
        return [int.from_bytes(digest[:7]) for digest in self.digests()]

    def targets(self, classes: Sequence[str]) -> Any:
        """`[N]` class ids, with -1 for a label outside `classes`. Without classes, the labels as numbers."""
        if classes:
            ids = {label_key(name): number for number, name in enumerate(classes)}
            return np.array([ids.get(label_key(label or ""), -1) for label in self.labels], dtype=np.int64)
        numbers = [_number(label or "") for label in self.labels]
        raise_problems(
            [
                f"{name}: the label {label!r} is not a number. Correct it, or set examples.labels=classes."
                for name, label, number in zip(self.names, self.labels, numbers, strict=True)
                if not abs(number) < 1e30
            ]
        )
        return np.array(numbers, dtype=np.float32)


@dataclass(frozen=True)
class Features:
    """Pixels from 0 to 1, or weighted counts of words and word pairs. It holds plain types, for checkpoints."""

    size: int
    image_size: int | None = None
    terms: Sequence[str] = ()  # none if the texts came as counts
    idf: Sequence[float] = ()  # none for plain counts
    light_on_dark: bool = field(default=False, repr=False)  # the repr is in the digests of stored comparisons

    @classmethod
    def for_texts(cls, texts: Examples, most_terms: int, tf_idf: bool) -> Self:
        """Reads no labels."""
        terms: list[str] = []
        counts = texts.inputs
        if not sparse.issparse(counts):
            counter = _counter(max_features=most_terms)
            try:
                counts = counter.fit_transform(texts.inputs)
            except ValueError:
                raise InputError(f"{texts.names[0]}: the texts hold no words. Check the text column.") from None
            terms = counter.get_feature_names_out().tolist()
        idf = np.log((1 + len(texts)) / (1 + counts.getnnz(axis=0))) + 1
        return cls(counts.shape[1], None, terms, idf.tolist() if tf_idf else ())

    def __call__(self, examples: Examples) -> Matrix:
        if self.image_size:
            images = examples.inputs.astype(np.float32) / 255
            return (_light_on_dark(images) if self.light_on_dark else images).reshape(len(examples), self.size)
        if sparse.issparse(examples.inputs) == bool(self.terms):
            wanted = "texts" if self.terms else "term counts in svmlight files, which name no words"
            raise InputError(f"{examples.names[0]}: this model was trained on {wanted}. Give it the same kind.")
        counts = _counter(vocabulary=self.terms).transform(examples.inputs) if self.terms else examples.inputs
        vectors = sparse.csr_matrix(counts, dtype=np.float32, copy=True)
        if not self.idf:
            return vectors
        from sklearn.preprocessing import normalize

        vectors.data = np.log1p(vectors.data) * np.array(self.idf, dtype=np.float32)[vectors.indices]
        return _TEXT_NORM * normalize(vectors)


def _light_on_dark(images: Any) -> Any:
    """`[N, S, S]`, with the ground at 0 and the figure's brightest pixel at 1.

    The ground is the median of the edges, and the figure lies on whichever side of it the middle does.
    """
    margin = images.shape[1] // 4
    edges = np.concatenate([images[:, 0], images[:, -1], images[:, :, 0], images[:, :, -1]], axis=1)
    figure = images - np.median(edges, axis=1)[:, None, None]
    middle = figure[:, margin : -margin or None, margin : -margin or None]
    figure = np.where(middle.sum(axis=(1, 2), keepdims=True) < 0, -figure, figure).clip(min=0)
    return figure / figure.max(axis=(1, 2), keepdims=True).clip(min=1 / 255)


def stack(parts: Sequence[Any]) -> Any:
    return sparse.vstack(parts, format="csr") if sparse.issparse(parts[0]) else np.concatenate(parts)


def label_key(label: str) -> str:
    """Equal for `Good` and `good`, and for `1`, `+1` and `1.0`."""
    number = _number(label)
    return f"{number:.17g}" if math.isfinite(number) else unicodedata.normalize("NFKC", label).casefold()


def classes_of(examples: Examples) -> list[str]:
    """Each class in its first spelling by the alphabet, so that the order of rows does not matter."""
    spellings = {label_key(label): label for label in sorted(set(filter(None, examples.labels)), reverse=True)}
    return [spellings[key] for key in sorted(spellings)]


def _number(label: str) -> float:
    try:
        return float(unicodedata.normalize("NFKC", label))
    except ValueError:
        return math.nan


def _counter(**settings: Any) -> Any:
    from sklearn.feature_extraction.text import CountVectorizer  # slow to import

    return CountVectorizer(ngram_range=(1, 2), token_pattern=r"\w+", **settings)
