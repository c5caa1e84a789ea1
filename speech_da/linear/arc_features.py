"""Features of dependency arcs (after McDonald et al. 2005), hashed, for many sentences of one length at a time.

A template names what it joins. `h` is the head and `d` the dependent, with an optional step to a neighbour; `w` is
the word, `u` its UPOS and `x` its XPOS.
"""

import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from speech_da.linear.sentences import Sentence

BITS = 25  # of a hash. With half a million features, one unknown feature in 70 passes for a known one.
_ARC_TEMPLATES = (
    *("hu du reach", "hx dx reach", "hx dx side", "hx reach", "dx reach"),
    *("hu hu+1 du-1 du side", "hu-1 hu du-1 du side", "hu hu+1 du du+1 side", "hu-1 hu du du+1 side"),
    *("hx hx+1 dx side", "hx-1 hx dx side", "hx dx-1 dx side", "hx dx dx+1 side"),
    *("hu hu+1 du reach", "hu-1 hu du reach", "hu du-1 du reach", "hu du du+1 reach"),
    *("hx dx side verbs marks", "hu du side rival_heads rival_dependents"),
    *("hw du side", "hw du reach", "hu dw reach", "hx dw side", "hw dw side", "hu du dw-1 side"),
)
_RELATION_TEMPLATES = (
    *("du side", "hx dx side", "hu du reach", "dw du", "hu dw side", "hw du side", "hu du du-1 side"),
    *("hu du du+1 side", "hu du side d_opener", "hx du side h_opener"),
)
_DISTANCES = np.array([1, 2, 3, 4, 5, 7, 10, 15])
_MIX = np.uint64(0x9E3779B97F4A7C15)

Hashes = NDArray[np.uint64]


def arc_hashes(sentences: Sequence[Sentence], heads: NDArray[np.intp]) -> NDArray[np.int32]:
    """`[B, N, K, features]` for `[B or 1, N, K]` heads counted from 0, where a root is its own. -1 is no feature."""
    arcs = _Arcs(sentences, heads)
    hashes = [arcs.joined(template) for template in _ARC_TEMPLATES]
    pair = arcs.joined("hu du side")
    for tag in sorted({tag for sentence in sentences for tag in sentence.upos}):
        hashes.append(np.where(arcs.between(arcs.upos == _hash(tag)) > 0, _mixed(pair, _hash(tag)), 0))
    return _shortened(hashes)


def relation_hashes(sentences: Sequence[Sentence], heads: NDArray[np.intp]) -> NDArray[np.int32]:
    """The same for the `[B, N, 1]` heads of whole trees."""
    arcs = _Arcs(sentences, heads)
    return _shortened([arcs.joined(template) for template in _RELATION_TEMPLATES])


class _Arcs:
    def __init__(self, sentences: Sequence[Sentence], heads: NDArray[np.intp]) -> None:
        def hashed(column: Callable[[Sentence], Sequence[str]]) -> Hashes:
            return np.array([list(map(_hash, column(sentence))) for sentence in sentences])

        self.upos = hashed(lambda s: s.upos)
        self._columns = {"u": self.upos, "x": hashed(lambda s: s.xpos)}
        self._columns["w"] = hashed(lambda s: [word.lower() for word in s.words])
        self._rows, self._own = np.arange(len(sentences))[:, None, None], np.arange(heads.shape[1])[None, :, None]
        self._heads, self._is_root = heads, heads == self._own
        self._shape = (len(sentences), *heads.shape[1:])
        self._known: dict[str, Any] = {}

    def joined(self, template: str) -> Hashes:
        hashes = np.full((1, 1, 1), _hash(template))
        for name in template.split():
            if name not in self._known:
                self._known[name] = self._attribute(name).astype(np.uint64)
            hashes = _mixed(hashes, self._known[name])
        return np.broadcast_to(hashes, self._shape)

    def between(self, marked: NDArray[np.bool_]) -> NDArray[np.intp]:
        """How many of the `[B, N]` marked words each arc spans. A root's arc comes from before the first word."""
        before = np.pad(marked.cumsum(axis=1), ((0, 0), (1, 0)))
        start = np.where(self._is_root, 0, np.minimum(self._heads, self._own) + 1)
        return before[self._rows, np.maximum(self._heads, self._own)] - before[self._rows, start]

    def _attribute(self, name: str) -> Any:
        if match := re.fullmatch(r"([hd])([wux])([-+]1)?", name):
            padded = np.pad(self._columns[match[2]], ((0, 0), (1, 1)), constant_values=1)
            return self._at(match[1], padded[:, 1 + int(match[3] or 0) :])
        if name.endswith("_opener"):
            return self._at(name[0], self._openers())
        if name.startswith("rival"):  # words in between with the same tag as one end
            end = self._at(name[6], self.upos)
            return np.minimum(2, sum((end == tag) * self.between(self.upos == tag) for tag in np.unique(self.upos)))
        if name in ("verbs", "marks"):
            return np.minimum(2, self.between(self.upos == _hash("VERB" if name == "verbs" else "PUNCT")))
        side = np.sign(self._heads - self._own) + 1
        distance = np.where(self._is_root, self._own + 1, abs(self._heads - self._own))
        return side if name == "side" else side + 3 * np.searchsorted(_DISTANCES, distance)

    def _at(self, end: str, values: Hashes) -> Hashes:
        if end == "d":
            return values[self._rows, self._own]
        return np.where(self._is_root, 2, values[self._rows, self._heads])

    def _openers(self) -> Hashes:
        """`[B, N]`: the tag of each word's first dependent, if that comes before it, as a preposition does."""
        openers = np.zeros_like(self.upos)
        for word in reversed(range(self.upos.shape[1])):
            rows = np.flatnonzero(self._heads[:, word, 0] > word)
            openers[rows, self._heads[rows, word, 0]] = self.upos[rows, word]
        return openers


def by_length(sentences: Sequence[Sentence], most_arcs: int = 50_000) -> Iterator[list[int]]:
    """The sentences' numbers in batches of one length."""
    lengths = np.array([len(sentence.words) for sentence in sentences])
    for length in np.unique(lengths):
        rows, size = np.flatnonzero(lengths == length).tolist(), max(1, most_arcs // length**2)
        yield from (rows[start : start + size] for start in range(0, len(rows), size))


@cache
def _hash(text: str) -> np.uint64:
    return np.uint64(zlib.crc32(text.encode()) + 3)  # 0, 1 and 2 stand for nothing, an edge and the root


def _mixed(hashes: Hashes, values: Hashes | np.uint64) -> Hashes:
    product = (hashes ^ values) * _MIX
    return product ^ (product >> np.uint64(32))


def _shortened(hashes: Sequence[Hashes]) -> NDArray[np.int32]:
    return np.stack([np.where(h > 0, (h >> np.uint64(64 - BITS)).astype(np.int32), -1) for h in hashes], axis=-1)
