"""Which typed word is which heard one. Phrases that occur once divide the texts, so that no search is a large one."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise

from rapidfuzz.distance import Indel, Levenshtein

Pair = tuple[int, int]  # a typed word's place, and a heard one's

_PHRASE = 3  # words
_ANCHOR_LETTERS = 9  # fewer agree by chance: "and the"
_ALIKE = 0.6
MOST_WORDS = 60  # between two anchors. With more on both sides, the texts have parted.


def anchors(typed: Sequence[str], heard: Sequence[str]) -> list[Pair]:
    """In order, the words of all runs that are the same in both texts and too long for chance."""
    same: list[Pair] = []
    for (i, j), (next_i, next_j) in pairwise([(-1, -1), *_seeds(typed, heard), (len(typed), len(heard))]):
        edits = Levenshtein.editops(typed[i + 1 : next_i], heard[j + 1 : next_j], score_hint=64)
        same += [(i + 1 + run.a + n, j + 1 + run.b + n) for run in edits.as_matching_blocks() for n in range(run.size)]
        same.append((next_i, next_j))
    runs = _runs(same[:-1])
    return [pair for run in runs if sum(len(typed[i]) for i, _ in run) >= _ANCHOR_LETTERS for pair in run]


def are_alike(typed: str, heard: str) -> bool:
    return Indel.normalized_similarity(typed, heard) >= _ALIKE


def closest_pairs(typed: Sequence[str], heard: Sequence[str]) -> list[Pair]:
    """Between two anchors, the pairs that share the most letters."""
    if min(len(typed), len(heard)) > MOST_WORDS:
        return []
    shared = [[0] * (len(heard) + 1)]
    for one in typed:
        above, row = shared[-1], [0]
        for j, other in enumerate(heard):
            gain = Indel.similarity(one, other) if are_alike(one, other) else 1  # a mishearing keeps the step
            row.append(max(above[j] + gain, above[j + 1], row[j]))
        shared.append(row)
    pairs, i, j = [], len(typed), len(heard)
    while shared[i][j]:
        if shared[i][j] == shared[i - 1][j]:
            i -= 1
        elif shared[i][j] == shared[i][j - 1]:
            j -= 1
        else:
            pairs.append((i := i - 1, j := j - 1))
    return pairs[::-1]


def _seeds(typed: Sequence[str], heard: Sequence[str]) -> list[Pair]:
    """The longest chain of phrases that each text has once, by patience sorting."""
    places = _single_phrases(heard)
    pairs = [(i, places[phrase]) for phrase, i in _single_phrases(typed).items() if phrase in places]
    ends: list[Pair] = []  # of the best chain of each length
    before: dict[Pair, Pair | None] = {}
    for pair in pairs:
        length = bisect_left(ends, pair[1], key=lambda end: end[1])
        before[pair] = ends[length - 1] if length else None
        ends[length : length + 1] = [pair]
    chain = ends[-1:]
    while chain and (earlier := before[chain[-1]]):
        chain.append(earlier)
    return chain[::-1]


def _single_phrases(words: Sequence[str]) -> dict[tuple[str, ...], int]:
    """Each with the place of its middle word."""
    phrases = [tuple(words[n : n + _PHRASE]) for n in range(len(words) - _PHRASE + 1)]
    counts = Counter(phrases)
    return {phrase: n + _PHRASE // 2 for n, phrase in enumerate(phrases) if counts[phrase] == 1}


def _runs(pairs: Sequence[Pair]) -> Iterator[list[Pair]]:
    run: list[Pair] = []
    for i, j in pairs:
        if run and run[-1] != (i - 1, j - 1):
            yield run
            run = []
        run.append((i, j))
    yield run
