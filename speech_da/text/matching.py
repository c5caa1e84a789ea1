"""Reads two texts aloud in the ways that bring them closest: "$25" beside "twenty five dollars"."""

import math
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain, islice
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

from speech_da.text.terms import Reading, Slot, Term, slots_beside

# The search is quadratic, so a long text is cut where the two agree: soon if they agree well, later if barely.
_SLOTS_BEFORE_A_SURE_CUT, _SLOTS_BEFORE_ANY_CUT = 30, 100
_MOST_CELLS = 2_000_000
ANY_WORD = "[any]"  # in the first text, it takes a word of the second away with it


class _Step(NamedTuple):
    """A word of one reading, and the steps that may come before it. A reading's first word holds its `rank`."""

    word: str
    after: tuple[int, ...]
    slot: int = -1
    rank: int = 0


def closest_readings(first: Sequence[Term], second: Sequence[Term]) -> tuple[list[Reading], list[Reading]]:
    """A reading for each term, chosen for the fewest word edits between the two texts."""
    left, right = slots_beside(first, second), slots_beside(second, first)
    chosen = _likeliest(left), _likeliest(right)
    if any(len(slot) > 1 for slot in chain(left, right)):
        for here, there in _sections(*chosen):
            chosen[0][here], chosen[1][there] = _closest(left[here], right[there])
    return _by_term(first, chosen[0]), _by_term(second, chosen[1])


def _likeliest(slots: Sequence[Slot]) -> list[Reading]:
    return [slot[0] for slot in slots]


def _by_term(terms: Sequence[Term], readings: Sequence[Reading]) -> list[Reading]:
    remaining = iter(readings)
    return [tuple(chain.from_iterable(islice(remaining, len(term.slots)))) for term in terms]


def _sections(first: Sequence[Reading], second: Sequence[Reading]) -> list[tuple[slice, slice]]:
    sections, i, j = [], 0, 0
    for a, b, is_sure in _meeting_places(first, second) if len(first) > _SLOTS_BEFORE_A_SURE_CUT else ():
        if a - i >= (_SLOTS_BEFORE_A_SURE_CUT if is_sure else _SLOTS_BEFORE_ANY_CUT):
            sections.append((slice(i, a), slice(j, b)))
            i, j = a, b
    return [*sections, (slice(i, None), slice(j, None))]


def _meeting_places(first: Sequence[Reading], second: Sequence[Reading]) -> Iterator[tuple[int, int, bool]]:
    """Pairs of slots that start on the same word, and whether two words agree on either side of there."""
    left, right = (
        {start: n for n, start in enumerate(accumulate(map(len, side), initial=0))} for side in (first, second)
    )
    for run in Levenshtein.editops(list(chain(*first)), list(chain(*second))).as_matching_blocks():
        for n in range(run.size):
            if run.a + n in left and run.b + n in right:
                yield left[run.a + n], right[run.b + n], 2 <= n <= run.size - 2


def _lattice(slots: Sequence[Slot]) -> list[_Step]:
    steps, ends = [_Step("", ())], [0]
    for place, slot in enumerate(slots):
        starts, ends = tuple(ends), []
        for rank, reading in enumerate(slot):
            for n, word in enumerate(reading):
                steps.append(_Step(word, (len(steps) - 1,) if n else starts, place, 0 if n else rank))
            ends += [len(steps) - 1] if reading else starts
    return [*steps, _Step("", tuple(ends))]


def _closest(first: Sequence[Slot], second: Sequence[Slot]) -> tuple[list[Reading], list[Reading]]:
    """Edit distance between two lattices. Among equals, the likelier readings win."""
    chosen = _likeliest(first), _likeliest(second)
    if list(chain(*chosen[0])) == list(chain(*chosen[1])) or all(len(slot) == 1 for slot in chain(first, second)):
        return chosen
    rows, columns = _lattice(first), _lattice(second)
    if len(rows) * len(columns) > _MOST_CELLS:
        return chosen
    edit = len(rows) + len(columns)  # outweighs all ranks
    costs = _costs(rows, columns, edit)
    chosen = [()] * len(first), [()] * len(second)
    i, j = len(rows) - 1, len(columns) - 1
    while i or j:
        a, b = rows[i], columns[j]
        differs = a.word not in (b.word, ANY_WORD)
        _, earlier_i, earlier_j = min(
            [(costs[k][m] + a.rank + b.rank + edit * differs, k, m) for k in a.after for m in b.after]
            + [(costs[k][j] + a.rank + edit, k, j) for k in a.after]
            + [(costs[i][m] + b.rank + edit, i, m) for m in b.after]
        )
        steps = [(a, chosen[0])] * (earlier_i != i) + [(b, chosen[1])] * (earlier_j != j)
        for step, side in steps if steps[0][0].word != ANY_WORD else ():
            if step.word:
                side[step.slot] = (step.word, *side[step.slot])
        i, j = earlier_i, earlier_j
    return chosen


def _costs(rows: Sequence[_Step], columns: Sequence[_Step], edit: int) -> list[list[float]]:
    """The cheapest way to each pair of steps."""
    costs: list[list[float]] = []
    for word, after, _, rank in rows:
        earlier = [costs[k] for k in after] or [[math.inf] * len(columns)]
        above = earlier[0] if len(earlier) == 1 else list(map(min, *earlier))
        row, takes_any = [above[0] + rank + edit if after else 0], word == ANY_WORD
        for j, (other, before, _, other_rank) in enumerate(columns[1:], start=1):
            if len(before) == 1:  # the usual case, and several times as fast
                diagonal, left = above[before[0]], row[before[0]]
            else:
                diagonal, left = min(map(above.__getitem__, before)), min(map(row.__getitem__, before))
            diagonal += rank if word == other or takes_any else rank + edit
            row.append(min(diagonal + other_rank, above[j] + rank + edit, left + other_rank + edit))
        costs.append(row)
    return costs
