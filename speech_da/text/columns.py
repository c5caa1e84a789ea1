"""Two texts lined up word by word."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import Levenshtein


class Column(NamedTuple):
    """One word is empty where a word was dropped or added. `place` counts the words said before it."""

    said: str
    heard: str
    place: int

    @property
    def is_wrong(self) -> bool:
        return self.said != self.heard


def columns_of(reference: str, hypothesis: str) -> list[Column]:
    """With the fewest wrong columns."""
    said, heard = reference.split(), hypothesis.split()
    return [
        Column(*pair, min(run.src_start + n, run.src_end))
        for run in Levenshtein.opcodes(said, heard)
        for n, pair in enumerate(
            zip_longest(said[run.src_start : run.src_end], heard[run.dest_start : run.dest_end], fillvalue="")
        )
    ]


def same_places(words: Sequence[str], others: Sequence[str]) -> NDArray[np.int64]:
    """`[len(words) + 1]`: for each word, and for the end, its place in another writing of the same speech."""
    runs = Levenshtein.editops(words, others).as_matching_blocks()
    known = {0: 0} | {run.a + n: run.b + n for run in runs for n in range(run.size + 1)}
    return np.interp(range(len(words) + 1), list(known), list(known.values())).round().astype(np.int64)
