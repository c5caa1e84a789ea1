"""A dependency parser: a CRF over trees that scores each arc alone, then a softmax for each arc's relation."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor
from torch.nn import functional as F

from speech_da.examples.rows import Counts, Examples, Matrix
from speech_da.linear.arc_features import BITS, arc_hashes, by_length, relation_hashes
from speech_da.linear.base import Likelihood, LinearModel, product, squared_sums
from speech_da.linear.sentences import Sentence
from speech_da.linear.trees import best_tree, log_partition

log = logging.getLogger(__name__)

_ARC_CURVATURE, _RELATION_CURVATURE = 0.3, 0.01  # for each time that a feature is on a right arc
_RELATION_RARITY = 5  # a relation's feature has dozens of weights, so it must be this many times as common


@dataclass(frozen=True)
class Parser(LinearModel):
    """`arc_features` and `relation_features` hold the hashes that were seen on right arcs."""

    arc_features: Tensor
    relation_features: Tensor
    relations: Sequence[str]
    has_xpos: bool

    @classmethod
    def for_sentences(cls, sentences: Sequence[Sentence], min_count: int) -> Self:
        batches = [[sentences[row] for row in rows] for rows in by_length(sentences)]
        arcs, relations = (
            np.concatenate([hashes(batch, _heads(batch)).ravel() for batch in batches])
            for hashes in (arc_hashes, relation_hashes)
        )
        names = sorted({relation for sentence in sentences for relation in sentence.relations} - {"_"}) or ["_"]
        return cls(_common(arcs, min_count), _common(relations, _RELATION_RARITY * min_count), names, _xpos(sentences))

    @property
    def shapes(self) -> list[tuple[int, int]]:
        return [(len(self.arc_features), 1), (len(self.relation_features), len(self.relations))]

    def likelihood(self, examples: Examples) -> Likelihood:
        """A relation that the model lacks says nothing about its weights."""
        batches = [list(examples.inputs[rows]) for rows in by_length(examples.inputs)]
        arcs = sparse.vstack([self._arc_rows(batch, _all_heads(batch)) for batch in batches], format="csr")
        right = squared_sums(sparse.vstack([self._arc_rows(batch, _heads(batch)) for batch in batches]), 1)
        gold = [torch.from_numpy(_heads(batch)) for batch in batches]
        labelled = sparse.vstack([self._relation_rows(batch, _heads(batch)) for batch in batches], format="csr")
        ids = {name: number for number, name in enumerate(self.relations)}
        relations = torch.tensor([ids.get(name, -1) for batch in batches for s in batch for name in s.relations])

        def loss(weights: Tensor) -> Tensor:
            for_arcs, for_relations = self.matrices(weights)
            total = F.cross_entropy(product(labelled, for_relations), relations, ignore_index=-1, reduction="none")
            total = total.double().sum()
            scores = product(arcs, for_arcs).split([heads.numel() * heads.shape[1] for heads in gold])
            for flat, heads in zip(scores, gold, strict=True):
                own = flat.view(*heads.shape[:2], -1)
                total = total + log_partition(own).sum() - own.gather(2, heads).double().sum()
            return total

        for_relations = _RELATION_CURVATURE * squared_sums(labelled, len(self.relations))
        return Likelihood(loss, torch.cat([_ARC_CURVATURE * right, for_relations]))

    def predict(self, weights: Tensor, examples: Examples) -> list[Sentence]:
        if self.has_xpos and not _xpos(examples.inputs):
            log.warning("%s has no XPOS in column 5. This parser learned with it, and does worse.", examples.names[0])
        for_arcs, for_relations = self.matrices(weights)
        is_root = torch.tensor([name == "root" for name in self.relations])
        parsed: dict[int, Sentence] = {}
        for rows in by_length(examples.inputs):
            batch, words = list(examples.inputs[rows]), len(examples.inputs[rows[0]].words)
            scores = product(self._arc_rows(batch, _all_heads(batch)), for_arcs).view(-1, words, words).numpy()
            batch = [replace(s, heads=tuple(best_tree(own))) for s, own in zip(batch, scores, strict=True)]
            logits = product(self._relation_rows(batch, _heads(batch)), for_relations).view(len(batch), words, -1)
            on_root = torch.tensor([sentence.heads for sentence in batch])[..., None] == 0
            chosen = (logits + 1e4 * (on_root == is_root)).argmax(dim=2).tolist()  # only the root is `root`
            for row, sentence, relations in zip(rows, batch, chosen, strict=True):
                parsed[row] = replace(sentence, relations=tuple(self.relations[number] for number in relations))
        return [parsed[row] for row in range(len(examples))]

    def counts(self, predictions: Sequence[Sentence], examples: Examples) -> Counts:
        """Over all words, punctuation included. LAS leaves out those whose relation is not given."""
        counts: Counts = {"uas": [], "las": []}
        for found, right in zip(predictions, examples.inputs, strict=True):
            attached, given = np.equal(found.heads, right.heads), np.not_equal(right.relations, "_")
            named = attached & given & np.equal(found.relations, right.relations)
            counts["uas"].append((int(attached.sum()), len(attached)))
            counts["las"].append((int(named.sum()), int(given.sum())))
        return counts

    def _arc_rows(self, batch: Sequence[Sentence], heads: NDArray[np.intp]) -> Matrix:
        return _rows(self._columns[0][arc_hashes(batch, heads)], len(self.arc_features))

    def _relation_rows(self, batch: Sequence[Sentence], heads: NDArray[np.intp]) -> Matrix:
        return _rows(self._columns[1][relation_hashes(batch, heads)], len(self.relation_features))

    @cached_property
    def _columns(self) -> list[NDArray[np.int32]]:
        """From a hash to its feature's number, counted from 1. The last place is that of -1, which is no feature."""
        tables = [np.zeros(2**BITS + 1, np.int32), np.zeros(2**BITS + 1, np.int32)]
        for table, hashes in zip(tables, (self.arc_features, self.relation_features), strict=True):
            table[hashes.numpy()] = np.arange(1, len(hashes) + 1)
        return tables


def _heads(batch: Sequence[Sentence]) -> NDArray[np.intp]:
    """`[B, N, 1]`, counted from 0, where a root is its own."""
    heads = np.array([sentence.heads for sentence in batch]) - 1
    return np.where(heads < 0, np.arange(heads.shape[1]), heads)[..., None]


def _all_heads(batch: Sequence[Sentence]) -> NDArray[np.intp]:
    words = len(batch[0].words)
    return np.broadcast_to(np.arange(words), (1, words, words))


def _common(hashes: NDArray[np.int32], min_count: int) -> Tensor:
    """The commonest first, so that most of a product's reads fall in the processor's cache."""
    values, counts = np.unique(hashes[hashes >= 0], return_counts=True)
    order = np.argsort(-counts, kind="stable")
    return torch.from_numpy(values[order][counts[order] >= min(min_count, counts.max())])


def _rows(columns: NDArray[np.int32], features: int) -> Matrix:
    """From `[..., templates]` of numbers counted from 1, with 0 for none."""
    known = columns.reshape(-1, columns.shape[-1]) > 0
    indices, ends = columns.reshape(known.shape)[known] - 1, np.pad(known.sum(axis=1).cumsum(), (1, 0))
    return sparse.csr_matrix((np.ones(len(indices), np.float32), indices, ends), (len(known), features))


def _xpos(sentences: Iterable[Sentence]) -> bool:
    return any(tag != "_" for sentence in sentences for tag in sentence.xpos)
