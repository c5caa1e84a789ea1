"""N-gram models with interpolated modified Kneser-Ney smoothing (Chen and Goodman 1998)."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from speech_da.decoding.arpa import END, NEVER, START, UNKNOWN, Entry, write_arpa

_FALLBACK_DISCOUNTS = (0.5, 1.0, 1.5)  # the same as KenLM's
_START_ID, _END_ID = 1, 2
_CHUNK = 100_000


@dataclass(frozen=True)
class _Ngrams:
    """The `N` distinct n-grams of one order. `histories` and `suffixes` are rows of the order below."""

    words: NDArray[np.int32]  # [N, order]
    counts: NDArray[np.int64]
    histories: NDArray[np.int64]  # without the last word
    suffixes: NDArray[np.int64]  # without the first word


class NgramModel:
    """Estimated from sentences, each a list of words. An unseen word has the probability of `<unk>`."""

    def __init__(self, sentences: Iterable[Sequence[str]], order: int) -> None:
        ids, stream = {UNKNOWN: 0, START: _START_ID, END: _END_ID}, array("i")
        for sentence in sentences:
            stream.extend([_START_ID, *(ids.setdefault(word, len(ids)) for word in sentence), _END_ID])
        tokens = np.asarray(stream, np.int32)
        self.words = list(ids)
        self.sentence_count = int(np.count_nonzero(tokens == _END_ID))
        self.word_count = len(tokens) - 2 * self.sentence_count
        self._orders = list(_count(tokens, len(ids), order))
        self.sizes = [len(ngrams.counts) for ngrams in self._orders]

    def write(self, path: Path) -> None:
        """As an ARPA file, atomically."""
        probabilities, backoffs = _smooth(self._orders)
        write_arpa(path, self.sizes, map(self._entries, self._orders, probabilities, backoffs))

    def _entries(
        self, ngrams: _Ngrams, probabilities: NDArray[np.float64], backoffs: NDArray[np.float64]
    ) -> Iterator[Entry]:
        words = np.array(self.words, dtype=object)
        log_probs = np.where(ngrams.words[:, -1] == _START_ID, NEVER, np.log10(probabilities))
        for start in range(0, len(log_probs), _CHUNK):
            rows = slice(start, start + _CHUNK)
            yield from zip(
                log_probs[rows].tolist(),
                words[ngrams.words[rows]].tolist(),
                np.log10(backoffs[rows]).tolist(),
                strict=True,
            )


def _count(tokens: NDArray[np.int32], distinct_words: int, order: int) -> Iterator[_Ngrams]:
    """The n-grams within sentences, from single words up."""
    empty = np.zeros(distinct_words, np.int64)
    counts = np.bincount(tokens, minlength=distinct_words)
    yield _Ngrams(np.arange(distinct_words, dtype=np.int32)[:, None], counts, empty, empty)
    row_ending_at = tokens.astype(np.int64)  # -1 where the sentence so far is too short
    for length in range(2, order + 1):
        ends = 1 + np.flatnonzero((row_ending_at[:-1] >= 0) & (tokens[1:] != _START_ID))
        keys = row_ending_at[ends - 1] * distinct_words + tokens[ends]
        _, first, rows, counts = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
        at = ends[first]
        yield _Ngrams(tokens[at[:, None] + np.arange(1 - length, 1)], counts, row_ending_at[at - 1], row_ending_at[at])
        row_ending_at = np.full(len(tokens), -1)
        row_ending_at[ends] = rows


def _smooth(orders: Sequence[_Ngrams]) -> tuple[list[NDArray[np.float64]], list[NDArray[np.float64]]]:
    """For each order, each n-gram's probability and its back-off weight as a history."""
    probabilities = [np.array([1 / (len(orders[0].counts) - 1)])]  # uniform over every word but <s>
    backoffs = []
    for ngrams, longer in zip(orders, [*orders[1:], None], strict=True):
        counts, below = _adjusted_counts(ngrams, longer), probabilities[-1]
        discounts = np.array([0, *_discounts(counts)])[np.minimum(counts, 3)]
        totals = np.bincount(ngrams.histories, counts, minlength=len(below))
        freed = np.bincount(ngrams.histories, discounts, minlength=len(below))
        backoff = np.divide(freed, totals, out=np.ones(len(below)), where=totals > 0)
        own = (counts - discounts) / totals[ngrams.histories]
        probabilities.append(own + backoff[ngrams.histories] * below[ngrams.suffixes])
        backoffs.append(backoff)
    return probabilities[1:], [*backoffs[1:], np.ones(len(probabilities[-1]))]


def _adjusted_counts(ngrams: _Ngrams, longer: _Ngrams | None) -> NDArray[np.int64]:
    """Below the top order, an n-gram counts once for each word that it follows, unless it opens a sentence."""
    counts = ngrams.counts
    if longer:
        followed = np.bincount(longer.suffixes, minlength=len(counts))
        counts = np.where(ngrams.words[:, 0] == _START_ID, counts, followed)
    return np.where(ngrams.words[:, -1] == _START_ID, 0, counts)


def _discounts(counts: NDArray[np.int64]) -> Sequence[float]:
    """What is taken from counts of 1, 2, and 3 or more. A tiny or repetitive text cannot estimate them."""
    seen = np.bincount(np.minimum(counts, 5), minlength=6)
    if not seen[1:5].all():
        return _FALLBACK_DISCOUNTS
    ratio = seen[1] / (seen[1] + 2 * seen[2])
    discounts = [count - (count + 1) * ratio * seen[count + 1] / seen[count] for count in (1, 2, 3)]
    return discounts if min(discounts) > 1e-6 else _FALLBACK_DISCOUNTS
