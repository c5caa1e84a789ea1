"""Chooses where a subtitle's cues break: at punctuation and pauses, between phrases, and not around a lone word."""

import math
import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from speech_da.text.scripts import units_of
from speech_da.text.spelling import is_abbreviation

_SECONDS, _WIDTH = 6.0, 42  # one line that can be read while it is shown
_LONGEST_PAUSE_SECONDS = 2.0  # that a cue may span, to give a lone word company
PAUSE_SECONDS = 0.8

# Costs. Each cue pays one, and up to one more for being short, which evens out their lengths.
_LONE_WORD, _AFTER_A_SENTENCE, _AT_A_PAUSE, _AFTER_A_CLAUSE = 6.0, -4.0, -4.0, -0.5
_BEFORE_A_PHRASE, _ELSEWHERE, _INSIDE_A_PHRASE = 0.7, 2.0, 7.0
_PER_SECOND_OF_PAUSE = 3.0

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


def cues_of(units: Sequence[Unit]) -> list[Unit]:
    """The cheapest way to group one channel's units. Only a unit that is itself too long can break the limits."""
    widths = [_width(unit.text) for unit in units]
    best = [(0.0, 0)]  # for each place: the cost up to there, and where the last cue starts
    for end in range(1, len(units) + 1):
        cheapest, width = (math.inf, 0), 0
        for start in reversed(range(end)):
            width += widths[start]
            is_alone = start == end - 1
            if not is_alone and (
                width > _WIDTH + units[start].text.startswith(" ")
                or units[end - 1].end - units[start].start > _SECONDS
                or units[start + 1].start - units[start].end > _LONGEST_PAUSE_SECONDS
            ):
                break
            cheapest = min(cheapest, (best[start][0] + 1 + (1 - width / _WIDTH) ** 2 + _LONE_WORD * is_alone, start))
        best.append(
            (cheapest[0] + (_cost_of_break(units[end - 1], units[end]) if end < len(units) else 0), cheapest[1])
        )
    cues, end = [], len(units)
    while end:
        start = best[end][1]
        cues.append(
            Unit("".join(unit.text for unit in units[start:end]).strip(), units[start].start, units[end - 1].end)
        )
        end = start
    return cues[::-1]


def _cost_of_break(before: Unit, after: Unit) -> float:
    word, following = before.text.strip().lower(), after.text.strip().lower()
    pause = max(0.0, after.start - before.end)
    if pause >= PAUSE_SECONDS:
        return _AT_A_PAUSE + _AFTER_A_SENTENCE * bool(_SENTENCE_END.search(word))
    if word in _NEEDS_THE_NEXT_WORD or (word.endswith(".") and is_abbreviation(word[:-1])):
        cost = _INSIDE_A_PHRASE
    elif _SENTENCE_END.search(word):
        cost = _AFTER_A_SENTENCE
    elif _CLAUSE_END.search(word):
        cost = _AFTER_A_CLAUSE
    else:
        cost = _BEFORE_A_PHRASE if following in _OPENS_A_PHRASE else _ELSEWHERE
        cost += _ELSEWHERE * (following == "of" or not after.text.startswith(" "))
    return cost - _PER_SECOND_OF_PAUSE * pause


def _width(text: str) -> int:
    """A Chinese, Japanese or Korean character takes the room of two letters."""
    return sum(1 + (unicodedata.east_asian_width(character) in "WF") for character in text)
