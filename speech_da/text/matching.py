"""Reads two texts aloud in the ways that bring them closest: "$25" beside "twenty five dollars"."""

import re
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

from speech_da.text.normalising import bare_words, without_tags
from speech_da.text.spelling import readings

_TERM = re.compile(r"\S*[$£€][\d,.]+ (?:thousand|million|billion|trillion)\b\S*|\S+")
_MOST_CELLS = 250_000

Reading = tuple[str, ...]


class Term(NamedTuple):
    """A stretch of writing, with its punctuation, and the words that it may stand for. The likeliest come first."""

    written: str
    readings: tuple[Reading, ...]


def terms_of(text: str) -> list[Term]:
    terms: list[Term] = []
    for written in _TERM.findall(without_tags(text)):
        spoken = re.sub(r"([$£€])([\d,.]+ \w+)", lambda m: f"{m[2]} dollars", written)
        ways = tuple(dict.fromkeys(tuple(bare_words(way.lower())) for way in readings(spoken)))
        if ways[0]:
            terms.append(Term(written, ways))
        elif terms:
            terms[-1] = Term(f"{terms[-1].written} {written}", terms[-1].readings)
    return terms


def closest_readings(first: Sequence[Term], second: Sequence[Term]) -> tuple[list[Reading], list[Reading]]:
    """A reading for each term, chosen for the fewest word edits between the two texts."""
    chosen = [term.readings[0] for term in first], [term.readings[0] for term in second]
    for left, right in _disputed(*chosen):
        if any(len(term.readings) > 1 for term in (*first[left], *second[right])):
            chosen[0][left], chosen[1][right] = _closest(first[left], second[right])
    return chosen


def _disputed(first: Sequence[Reading], second: Sequence[Reading]) -> Iterator[tuple[slice, slice]]:
    """What lies between long runs of agreement, with a margin. Searching only there keeps a long text quick."""
    margin, i, j = 3, 0, 0
    if first == second:
        return
    for run in Levenshtein.editops(first, second).as_matching_blocks():
        if run.size > 2 * margin:
            yield slice(i, run.a + margin), slice(j, run.b + margin)
            i, j = run.a + run.size - margin, run.b + run.size - margin
    yield slice(i, len(first)), slice(j, len(second))


class _Step(NamedTuple):
    """A word of one reading, and the steps that may come before it."""

    word: str
    after: tuple[int, ...]
    term: int = -1
    rank: int = 0


def _lattice(terms: Sequence[Term]) -> list[_Step]:
    steps, ends = [_Step("", ())], [0]
    for place, term in enumerate(terms):
        starts, ends = tuple(ends), []
        for rank, reading in enumerate(term.readings):
            for n, word in enumerate(reading):
                steps.append(_Step(word, (len(steps) - 1,) if n else starts, place, 0 if n else rank))
            ends.append(len(steps) - 1)
    return [*steps, _Step("", tuple(ends))]


def _closest(first: Sequence[Term], second: Sequence[Term]) -> tuple[list[Reading], list[Reading]]:
    """Edit distance between two lattices. Among equals, the likelier readings win."""
    chosen = [term.readings[0] for term in first], [term.readings[0] for term in second]
    rows, columns = _lattice(first), _lattice(second)
    if len(rows) * len(columns) > _MOST_CELLS:
        return chosen
    edit = len(rows) + len(columns)  # outweighs all ranks
    best = {(0, 0): (0, 0, 0)}
    for (i, a), (j, b) in product(enumerate(rows), enumerate(columns)):
        if i or j:
            both = a.rank + b.rank + edit * (a.word != b.word)
            best[i, j] = min(
                [(best[k, m][0] + both, k, m) for k in a.after for m in b.after]
                + [(best[k, j][0] + a.rank + edit, k, j) for k in a.after]
                + [(best[i, m][0] + b.rank + edit, i, m) for m in b.after]
            )
    while i or j:
        for step, terms, side in ((rows[i], first, chosen[0]), (columns[j], second, chosen[1])):
            if step.rank:
                side[step.term] = terms[step.term].readings[step.rank]
        _, i, j = best[i, j]
    return chosen
