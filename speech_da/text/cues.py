"""Chooses where a subtitle's cues break: at punctuation and pauses, between phrases, and not around a lone word."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import accumulate, pairwise, starmap
from typing import NamedTuple

from speech_da.text.scripts import units_of
from speech_da.text.spelling import is_abbreviation

_SECONDS, _WIDTH = 6.0, 42  # of a cue, and of each of its two lines
_LONGEST_PAUSE_SECONDS = 2.0  # that a cue may span
PAUSE_SECONDS = 0.8
_LEAD_SECONDS, _TAIL_SECONDS = 0.25, 0.4  # a CTC model's times lie inside a word's sound
_LEAST_SECONDS, _LETTERS_A_SECOND = 1.0, 17  # to be read in

# Costs. A cue pays more for being short, which evens out their lengths.
_A_CUE, _IF_EMPTY, _A_SCRAP = 2.0, 2.0, 6.0  # a scrap is a lone word, or is gone before it can be read
_AFTER_A_CLAUSE, _BEFORE_A_PHRASE, _ELSEWHERE, _INSIDE_A_PHRASE = 1.5, 2.5, 4.0, 9.0
_PER_SECOND_OF_PAUSE, _IF_LOPSIDED = 2.0, 6.0

_SENTENCE_END = re.compile(r"[.!?…。\uff01\uff1f।؟][\"'”»)」』]*$")
_CLAUSE_END = re.compile(r"[,;:\u2013\u2014、\uff0c\uff1a\uff1b،][\"'”»)」』]*$")
_OPENS_A_PHRASE = frozenset(
    """and but or because if when while although unless until than that which who where to in on at for with from by
    about into after before as""".split()  # noqa: SIM905
)
_NEEDS_THE_NEXT_WORD = _OPENS_A_PHRASE - {"that"} | frozenset(
    """a an the of my your his our their its every very i we he she they is are was were will would can could should
    has have had not""".split()  # noqa: SIM905
)


class Unit(NamedTuple):
    """What a cue cannot break: a word or, in a script without spaces, a character. `text` holds any space before."""

    text: str
    start: float
    end: float


def units_in(word: str, start: float, end: float) -> list[Unit]:
    """The characters of a script without spaces share their stretch's time evenly."""
    parts = units_of(word)
    step = (end - start) / len(parts)
    return [Unit(" " * (not n) + part, start + n * step, start + (n + 1) * step) for n, part in enumerate(parts)]


def cues_of(units: Sequence[Unit], label: str = "") -> list[Unit]:
    """The cheapest way to group one speaker's units into cues of one or two lines, the first with room for `label`.

    Only a unit that is itself too long can break the limits.
    """
    reach = [0, *accumulate(_width(unit.text) for unit in units)]
    breaks = [0.0, *starmap(_cost_of_break, pairwise(units)), 0.0]
    indent = min(_width(label), _WIDTH // 2)

    def width(start: int, end: int) -> int:
        return reach[end] - reach[start] - units[start].text.startswith(" ")

    def second_line(start: int, end: int) -> int | None:
        """Where it starts, which is `end` if one line will do. None if two will not."""
        if start + 1 == end or indent + width(start, end) <= _WIDTH:
            return end
        lines = {cut: (indent + width(start, cut), width(cut, end)) for cut in range(start + 1, end)}
        costs = {
            cut: breaks[cut] + _IF_LOPSIDED * abs(upper - lower) / _WIDTH
            for cut, (upper, lower) in lines.items()
            if max(upper, lower) <= _WIDTH
        }
        return min(costs, key=costs.__getitem__, default=None)

    best = [(0.0, 0, 0)]  # for each place: the cost up to there, and where the last cue and its second line start
    for end in range(1, len(units) + 1):
        options = []
        for start in reversed(range(end)):
            is_alone = start == end - 1
            if (cut := second_line(start, end)) is None or not (is_alone or _may_span(units, start, end)):
                break
            is_scrap = is_alone or (end < len(units) and units[end].start - units[start].start < _LEAST_SECONDS)
            cost = _A_CUE + _IF_EMPTY * max(0, 1 - width(start, end) / (2 * _WIDTH)) ** 2 + _A_SCRAP * is_scrap
            options.append((best[start][0] + cost + breaks[end], start, cut))
        best.append(min(options))
    cues, end = [], len(units)
    while end:
        _, start, cut = best[end]
        lines = ("".join(unit.text for unit in line).strip() for line in (units[start:cut], units[cut:end]) if line)
        cues.append(Unit("\n".join(lines), units[start].start, units[end - 1].end))
        end = start
    return cues[::-1]


def as_shown(cues: Sequence[Unit], earliest: float, latest: float) -> list[Unit]:
    """One channel's cues, widened into their pauses: to hold their words' whole sound, and to be read."""
    ends = [earliest, *(cue.end for cue in cues)]
    starts = [
        cue.start - max(0, min(_LEAD_SECONDS, (cue.start - end) / (2 if number else 1)))
        for number, (cue, end) in enumerate(zip(cues, ends, strict=False))
    ]
    shown: list[Unit] = []
    for cue, start, following in zip(cues, starts, [*starts[1:], latest], strict=False):
        reading = min(_SECONDS, max(_LEAST_SECONDS, _width(cue.text) / _LETTERS_A_SECOND))
        end = max(cue.end, min(following, max(cue.end + _TAIL_SECONDS, start + reading)))
        start = min(start, max(shown[-1].end if shown else earliest, end - _LEAST_SECONDS))
        shown.append(Unit(cue.text, start, end))
    return shown


def _may_span(units: Sequence[Unit], start: int, end: int) -> bool:
    fits = units[end - 1].end - units[start].start <= _SECONDS - _LEAD_SECONDS - _TAIL_SECONDS
    return fits and units[start + 1].start - units[start].end <= _LONGEST_PAUSE_SECONDS


def ends_sentence(word: str) -> bool:
    return bool(_SENTENCE_END.search(word)) and not (word.endswith(".") and is_abbreviation(word[:-1].lower()))


def _cost_of_break(before: Unit, after: Unit) -> float:
    word, following = before.text.strip().lower(), after.text.strip().lower()
    if word in _NEEDS_THE_NEXT_WORD or (word.endswith(".") and not ends_sentence(word)):
        cost = _INSIDE_A_PHRASE
    elif ends_sentence(word):
        cost = 0.0
    elif _CLAUSE_END.search(word):
        cost = _AFTER_A_CLAUSE
    else:
        cost = _BEFORE_A_PHRASE if following in _OPENS_A_PHRASE else _ELSEWHERE
        cost += _ELSEWHERE / 2 * (following == "of" or not after.text.startswith(" "))
    return cost - _PER_SECOND_OF_PAUSE * min(max(0.0, after.start - before.end), PAUSE_SECONDS)


def _width(text: str) -> int:
    """A Chinese, Japanese or Korean character takes the room of two letters."""
    return sum(1 + (unicodedata.east_asian_width(character) in "WF") for character in text)
