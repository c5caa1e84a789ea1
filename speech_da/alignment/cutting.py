"""Chooses the clips: as many words as can be kept, cut in pauses, with few scraps and few changes of speaker."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter1d

from speech_da.alignment.links import Link
from speech_da.alignment.tokens import Token
from speech_da.audio.pauses import FRAMES_A_SECOND
from speech_da.typed_lines import ends_sentence

_SHORTEST_SECONDS, _PAUSE_SECONDS = 5.0, 0.4
_MARGIN_SECONDS = 0.8  # a CTC model marks a moment of each word, and the rest of it may lie so far away
_QUIET_FRAMES = 10  # longer than the closure of most stop consonants
_LEAST_RANGE_DB, _OFF_CENTRE_DB = 15.0, 6.0

# Costs, in words lost. Those of a cut are paid by each clip that ends or starts there.
_SCRAP, _OTHER_SPEAKERS_WORD = 5.0, 0.3
_NO_GAP, _LOUD, _INSIDE_A_SENTENCE, _INSIDE_A_PHRASE, _BESIDE_AN_UNHEARD_FILLER = 3.0, 16.0, 0.5, 8.0, 2.0
_FREE_PERCENT = 5  # of the places to cut, or speech without pauses would give no clips at all


class Cut(NamedTuple):
    """When the clip before it would end, and the one after it start."""

    end: float
    start: float
    cost: float


class Span(NamedTuple):
    links: range
    start: float
    end: float


class _Loudness:
    def __init__(self, power: NDArray[np.float64]) -> None:
        self._decibels = 10 * np.log10(uniform_filter1d(power, _QUIET_FRAMES).clip(min=1e-8))
        self._floor, speech = np.percentile(self._decibels, [10, 90])
        self._range = max(speech - self._floor, _LEAST_RANGE_DB)

    def quietest(self, start: float, end: float) -> tuple[float, float]:
        """The time, and how loud it is there: 0 in this recording's silence, and 1 in its speech."""
        first = min(math.ceil(start * FRAMES_A_SECOND), len(self._decibels) - 1)
        levels = self._decibels[first : max(first, int(end * FRAMES_A_SECOND)) + 1]
        frame = int(np.argmin(levels + _OFF_CENTRE_DB * np.linspace(-1, 1, len(levels)) ** 2))
        time = min(max(start, (first + frame) / FRAMES_A_SECOND), end)
        return time, float(max(0, levels[frame] - self._floor) / self._range)


def cuts_between(
    links: Sequence[Link], typed: Sequence[Token], heard: Sequence[Token], power: NDArray[np.float64], seconds: float
) -> list[Cut | None]:
    """Before each link and after the last. There is none beside a typed word that could lie on either side."""
    loudness = _Loudness(power)

    def doubt(link: Link) -> float:
        words = [typed[i] for i in link.typed]
        if link.cause or not words or len(link.heard) >= len(words):
            return 0.0
        if sum(not word.is_filler for word in words) <= len(link.heard):
            return _BESIDE_AN_UNHEARD_FILLER
        return math.inf

    def cut(before: Link, after: Link) -> Cut | None:
        if math.isinf(cost := doubt(before) + doubt(after)):
            return None
        i, j = after.typed.start, after.heard.start
        last, first = heard[j - 1].end if j else 0.0, heard[j].start if j < len(heard) else seconds
        last = min(last, first)
        end, end_level = loudness.quietest(last, min(first, last + _MARGIN_SECONDS))
        start, start_level = loudness.quietest(max(last, first - _MARGIN_SECONDS), first)
        haste = max(0, 1 - (first - last) / _PAUSE_SECONDS)
        cost += _NO_GAP * haste + _LOUD * max(end_level, start_level) ** 2
        is_inside = 0 < i < len(typed) and typed[i - 1].speaker == typed[i].speaker
        if is_inside and not ends_sentence(typed[i - 1].written):
            cost += _INSIDE_A_SENTENCE + _INSIDE_A_PHRASE * haste
        return Cut(min(end, start), start, cost)

    inner = list(map(cut, links, links[1:]))
    least = float(np.percentile([each.cost for each in inner if each] or [0.0], _FREE_PERCENT))
    inner = [each and each._replace(cost=max(0, each.cost - least)) for each in inner]
    # An unheard word at either end may lie anywhere out there.
    opening = max(0.0, heard[0].start - _MARGIN_SECONDS) if not doubt(links[0]) else 0.0
    closing = min(seconds, heard[-1].end + _MARGIN_SECONDS) if not doubt(links[-1]) else seconds
    return [Cut(opening, opening, 0), *inner, Cut(closing, closing, 0)]


def cheapest_spans(
    links: Sequence[Link], cuts: Sequence[Cut | None], typed: Sequence[Token], longest: float
) -> list[Span]:
    """The clips, in order. None holds a link with a cause."""
    best: list[tuple[float, Span | None]] = [(0.0, None)]  # for each cut: the cost so far, and a clip that ends there
    shortest = min(_SHORTEST_SECONDS, longest / 2)
    for stop, closing in enumerate(cuts[1:], start=1):
        cheapest, span = best[-1][0] + len(links[stop - 1].typed), None
        said, words, most = Counter[str | None](), 0, 0
        for first in reversed(range(stop)):
            if not closing or links[first].cause:
                break
            for i in links[first].typed:
                said[typed[i].speaker] += 1
                words, most = words + 1, max(most, said[typed[i].speaker])
            if not (opening := cuts[first]):
                continue
            if (seconds := closing.end - opening.start) > longest:
                break
            is_all = first == 0 and stop == len(links)
            cost = best[first][0] + opening.cost + closing.cost + _OTHER_SPEAKERS_WORD * (words - most)
            cost += 0 if is_all or seconds >= shortest else 1 + _SCRAP * (1 - seconds / shortest)
            if cost < cheapest and words and seconds > 0:
                cheapest, span = cost, Span(range(first, stop), opening.start, closing.end)
        best.append((cheapest, span))
    spans, stop = [], len(links)
    while stop:
        if span := best[stop][1]:
            spans.append(span)
        stop = span.links.start if span else stop - 1
    return spans[::-1]
