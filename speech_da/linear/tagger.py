"""A named-entity tagger: a linear-chain CRF on the spelling of each word and its neighbours."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise
from typing import Self

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.utils.rnn import pack_sequence

from speech_da.examples.rows import Counts, Examples, Matrix
from speech_da.linear.base import Likelihood, LinearModel, product, squared_sums
from speech_da.linear.crf import log_partition, viterbi
from speech_da.linear.sentences import Entity, Sentence, as_iob2, entities_in

_CURVATURE = 0.004  # p (1 - p) for a typical word and tag


@dataclass(frozen=True)
class Tagger(LinearModel):
    """Its weights are `[features, tags]`, then the transitions."""

    features: Sequence[str]
    tags: Sequence[str]

    @classmethod
    def for_sentences(cls, sentences: Sequence[Sentence], min_count: int) -> Self:
        seen = Counter(name for sentence in sentences for names in word_features(sentence.words) for name in names)
        written = sorted({tag for sentence in sentences for tag in sentence.tags}, reverse=True)
        kinds = {tag[2:].upper(): tag[2:] for tag in written}  # files may differ in letter case
        tags = {tag[:2] + kinds[tag[2:].upper()] for tag in written}
        return cls(sorted(name for name, count in seen.items() if count >= min_count), sorted(tags | {"O"}))

    @property
    def shapes(self) -> list[tuple[int, int]]:
        return [(len(self.features), len(self.tags)), (len(self.tags) + 1, len(self.tags) + 1)]

    @property
    def feature_names(self) -> Sequence[str]:
        return self.features

    def likelihood(self, examples: Examples) -> Likelihood:
        """An entity of a kind that the model lacks is taken as none."""
        ids, edge = {tag.upper(): number for number, tag in enumerate(self.tags)}, len(self.tags)
        paths = [[ids.get(tag.upper(), ids["O"]) for tag in sentence.tags] for sentence in examples.inputs]
        moves = torch.tensor([move for path in paths for move in pairwise([edge, *path, edge])])
        taken = torch.zeros(self.shapes[1]).index_put_(tuple(moves.T), torch.tensor(1.0), accumulate=True)
        gold = torch.tensor([tag for path in paths for tag in path])
        packed = pack_sequence(torch.arange(len(gold)).split(list(map(len, paths))), enforce_sorted=False)
        rows, gold = self._rows(examples.inputs)[packed.data.numpy()], gold[packed.data, None]

        def loss(weights: Tensor) -> Tensor:
            emissions, transitions = self.matrices(weights)
            scores = product(rows, emissions)
            scores = scores - scores.gather(1, gold)  # the right tag scores 0, which keeps the sums small and precise
            everything = log_partition(scores, packed.batch_sizes.tolist(), transitions)
            return everything.double().sum() - (taken.double() * transitions).sum()

        return Likelihood(loss, torch.cat([_CURVATURE * squared_sums(rows, len(self.tags)), 0.1 * taken.flatten()]))

    def predict(self, weights: Tensor, examples: Examples) -> list[Sentence]:
        emissions, transitions = self.matrices(weights)
        scores = product(self._rows(examples.inputs), emissions).split([len(s.words) for s in examples.inputs])
        paths = (viterbi(own.numpy(), transitions.numpy()) for own in scores)
        return [
            replace(sentence, tags=as_iob2([self.tags[tag] for tag in path]))
            for sentence, path in zip(examples.inputs, paths, strict=True)
        ]

    def counts(self, predictions: Sequence[Sentence], examples: Examples) -> Counts:
        """F1 is twice the entities whose span and kind are right, over those found and those there."""
        pairs = ((_entities(p), _entities(s)) for p, s in zip(predictions, examples.inputs, strict=True))
        return {"f1": [(2 * len(found & there), len(found) + len(there)) for found, there in pairs]}

    def _rows(self, sentences: Iterable[Sentence]) -> Matrix:
        """`[words, features]`"""
        ids = {name: number for number, name in enumerate(self.features)}
        rows = [[ids[name] for name in names if name in ids] for s in sentences for names in word_features(s.words)]
        columns, ends = [column for row in rows for column in row], np.cumsum([0, *map(len, rows)])
        return sparse.csr_matrix((np.ones(len(columns), np.float32), columns, ends), (len(rows), len(ids)))


def word_features(words: Sequence[str]) -> list[list[str]]:
    """The names of each word's features."""
    lower = ["<s>", "<s>", *(word.lower() for word in words), "</s>", "</s>"]
    shapes = ["<s>", "<s>", *map(_shape, words), "</s>", "</s>"]
    return [
        [
            "bias",
            f"word={lower[n]}",
            f"spelled={word}",
            *(f"prefix{size}={lower[n][:size]}" for size in (2, 3, 4) if len(word) > size),
            *(f"suffix{size}={lower[n][-size:]}" for size in (1, 2, 3, 4) if len(word) > size),
            *(f"word{step:+}={lower[n + step]}" for step in (-2, -1, 1, 2)),
            *(f"shape{step:+}={shapes[n + step]}" for step in (-2, -1, 0, 1, 2)),
            f"shapes={shapes[n - 1]} {shapes[n]} {shapes[n + 1]}",
            f"word-1 shape={lower[n - 1]} {shapes[n]}",
            f"shape word+1={shapes[n]} {lower[n + 1]}",
        ]
        for n, word in enumerate(words, start=2)
    ]


def _entities(sentence: Sentence) -> set[Entity]:
    return set(entities_in([tag.upper() for tag in sentence.tags]))


@lru_cache(maxsize=2**16)
def _shape(word: str) -> str:
    """`McCoy-99` is `XxXx-d`."""
    kinds = ("X" if c.isupper() else "x" if c.isalpha() else "d" if c.isdigit() else c for c in word[:40])
    return re.sub(r"(.)\1+", r"\1", "".join(kinds))
