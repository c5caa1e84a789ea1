"""The beam search's loop over frames."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache
from itertools import takewhile
from operator import itemgetter
from typing import Any

from speech_da.decoding.arpa import START
from speech_da.decoding.hot_words import HotWords
from speech_da.decoding.language import HOT_WORD, SKIPPED_SPACE, Context, History, LanguageScore
from speech_da.decoding.letters import letters_of, whole_characters
from speech_da.decoding.paths import Step, word_starts
from speech_da.text import Vocabulary

SYMBOL_MARGIN, _BEAM_MARGIN = 10.0, 25.0  # nats below the best, past which nothing is followed
_MOST_SYMBOLS = 32  # of a frame, except for hot words
_MOST_ORIGINS = 8  # of the best paths, from which a hot word may begin
_NO_SYMBOL = -1

# These are plain tuples, since making named ones would take most of the search's time.
Choice = tuple[int, float, float]  # a symbol, its log probability less any penalty, and its log probability
_Step = tuple[str, float, bool]  # a `Step`
_Trace = tuple[Any, _Step] | None  # the trace before the last step, and that step
_Beam = tuple[float, Context, int, _Trace]  # its score first; the number is the previous frame's symbol
# A path within a hot word: its score, history, letters so far, previous symbol, trace up to it, and steps since.
_Spot = tuple[float, History, str, int, _Trace, tuple[_Step, ...]]
_score = itemgetter(0)


class Beams:
    """The best paths so far. Of two paths that later frames cannot tell apart, only the better is kept.

    Hot words are spotted by paths that may spell nothing else, an idea from NeMo's CTC word spotter. These have a beam
    of their own, so that a long list cannot crowd out ordinary words, and join the others when the phrase is whole.
    """

    def __init__(
        self, vocabulary: Vocabulary, language: LanguageScore, width: int, hot_words: HotWords, hot_word_bonus: float
    ) -> None:
        self._spellings, self._letters = vocabulary.spellings, letters_of(vocabulary)
        self._language, self._width, self._hot_words = language, width, hot_words
        self._hot_word_bonus = hot_word_bonus
        self._bonus = cache(lambda letters: hot_word_bonus * hot_words.worth(letters))
        self._spelled = lru_cache(maxsize=1 << 14)(language.spelled)
        self._beams: list[_Beam] = [(0.0, ((START,), ""), _NO_SYMBOL, None)]  # best first
        self._spots: list[_Spot] = []
        self._likeliest = _NO_SYMBOL
        self._greedy: list[Step] = []  # the likeliest steps, as far back as any spot

    def advance(self, choices: Sequence[Choice]) -> None:
        """By one frame, whose choices come best first."""
        is_repeat = choices[0][0] == self._likeliest
        extended = self._extended(choices)
        if self._hot_words.by_letters:
            *_, step, repeat = self._reading(choices[0][0], choices[0][2])
            needed = max((len(spot[5]) for spot in self._spots), default=0)
            self._greedy = [*self._greedy[len(self._greedy) - needed :], Step(*(repeat if is_repeat else step))]
            self._spot(choices, extended)
        beams = sorted(extended.values(), key=_score, reverse=True)
        rank, (best, *_) = next((rank, beam) for rank, beam in enumerate(beams) if _can_go_on(beam))
        self._beams = [beam for beam in beams[: max(self._width, rank + 1)] if beam[0] >= best - _BEAM_MARGIN]

    def settled(self) -> list[Step]:
        """Takes off the steps of the whole words that every path begins with."""
        traces = [beam[3] for beam in self._beams] + [spot[4] for spot in self._spots]
        frames = zip(*map(_steps, traces), strict=False)
        shared = [Step(*steps[0]) for steps in takewhile(lambda steps: len(set(steps)) == 1, frames)]
        if cut := word_starts(shared)[-1]:
            self._beams = [(*beam[:3], _traced(_steps(beam[3])[cut:])) for beam in self._beams]
            self._spots = [(*spot[:4], _traced(_steps(spot[4])[cut:]), spot[5]) for spot in self._spots]
        return shared[:cut]

    def best(self) -> list[Step]:
        """The steps that are left of the best path, if the speech ends here."""
        *_, trace = max(self._beams, key=lambda beam: beam[0] + self._language.ended(beam[1]))
        return list(map(Step._make, _steps(trace)))

    def _extended(self, choices: Sequence[Choice]) -> dict[tuple[Context, int], _Beam]:
        likeliest, best, _ = choices[0]
        opens_word = likeliest != self._likeliest and self._letters.of[likeliest].startswith(" ")
        self._likeliest = likeliest
        extended: dict[tuple[Context, int], _Beam] = {}
        worst_kept, spell = -math.inf, self._spelled
        for symbol, acoustic, log_prob in choices[:_MOST_SYMBOLS]:
            if acoustic < best - SYMBOL_MARGIN:
                break
            letters, remembered, step, repeat = self._reading(symbol, log_prob)
            ends_word = " " in letters  # which alone can raise a score
            if not ends_word and self._beams[0][0] + acoustic < worst_kept:
                continue
            skipped = SKIPPED_SPACE if opens_word and self._language.invites_gluing and letters[:1] != " " else ""
            for score, context, previous, trace in self._beams:
                if (score := score + acoustic) < worst_kept and not ends_word:
                    break
                if added := skipped if symbol == previous else skipped + letters:
                    if not (spelled := spell(context, added)):
                        continue
                    context, score = spelled[0], score + spelled[1]
                if score >= worst_kept and (not (rival := extended.get((context, remembered))) or rival[0] < score):
                    last = repeat if symbol == previous else step
                    extended[context, remembered] = score, context, remembered, (trace, last)
            if len(extended) >= self._width and any(map(_can_go_on, extended.values())):
                worst_kept = sorted(map(_score, extended.values()))[-self._width]
        return extended

    def _spot(self, choices: Sequence[Choice], beams: dict[tuple[Context, int], _Beam]) -> None:
        """Moves the spots on, and adds those that are whole to `beams`."""
        needed = max(map(_score, filter(_can_go_on, beams.values())))
        spots = {spot[1:4]: spot for spot in sorted(self._next_spots(choices, needed), key=_score)}
        self._spots = sorted(spots.values(), key=lambda spot: -spot[0] - self._bonus(len(spot[2])))[: self._width]
        for score, history, letters, symbol, trace, steps in self._spots:
            text, _, spoken = steps[-1]
            if text and spoken and (phrase := self._hot_words.by_letters.get(letters)):
                if self._hot_words.overrules_sure_words(letters, self._greedy[-len(steps) :]):
                    continue
                heard = list(map(Step._make, steps))
                extra_spaces = self._hot_words.extra_spaces(phrase, heard)
                words, written = self._hot_words.written(phrase, heard)
                context, gain = self._language.after_hot_word(history, words)
                score += gain + self._hot_word_bonus * self._hot_words.worth(len(letters), extra_spaces, phrase)
                if not (rival := beams.get((context, symbol))) or rival[0] < score:
                    beams[context, symbol] = score, context, symbol, _traced(written, trace)

    def _next_spots(self, choices: Sequence[Choice], needed: float) -> Iterator[_Spot]:
        """Those that go on or begin here, and that their bonus could still lift to the score `needed`."""
        longest = self._hot_words.longest
        least = needed - self._bonus(longest[""])
        sources = [(*spot, False) for spot in self._spots]
        for score, context, previous, trace in self._beams[:_MOST_ORIGINS]:
            if score + choices[0][1] >= least and (closed := self._spelled(context, " ")):
                (history, _), gain = closed
                sources.append((score + gain, history, "", previous, trace, (), bool(context[1])))
        sources.sort(key=_score, reverse=True)
        for symbol, acoustic, log_prob in choices:
            if not sources or sources[0][0] + acoustic < least:
                break
            letters, remembered, step, repeat = self._reading(symbol, log_prob)
            more = letters.lstrip()
            for score, history, so_far, previous, trace, steps, needs_space in sources:
                if (score := score + acoustic) < least:
                    break
                if not steps and (symbol == previous or not more or (needs_space and more == letters)):
                    continue
                spelled = so_far if symbol == previous else self._letters.joined(so_far, more)
                if (length := longest.get(whole_characters(spelled))) and score + self._bonus(length) >= needed:
                    yield score, history, spelled, remembered, trace, (*steps, repeat if symbol == previous else step)

    def _reading(self, symbol: int, log_prob: float) -> tuple[str, int, _Step, _Step]:
        """A symbol's letters, what the next frame must remember of it, and its step as new and as a repeat."""
        letters, text = self._letters.of[symbol], self._spellings[symbol]
        spoken = bool(letters.strip())
        return letters, symbol if text.strip() else _NO_SYMBOL, (text, log_prob, spoken), ("", log_prob, spoken)


def _can_go_on(beam: _Beam) -> bool:
    """A path that has just ended a hot word dies if more letters follow, so it must never be the only one left."""
    return not beam[1][1].startswith(HOT_WORD)


def _steps(trace: _Trace) -> list[_Step]:
    steps = []
    while trace:
        trace, step = trace
        steps.append(step)
    return steps[::-1]


def _traced(steps: Iterable[_Step], trace: _Trace = None) -> _Trace:
    for step in steps:
        trace = trace, step
    return trace
