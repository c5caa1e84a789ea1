"""CTC decoding that prefers real words in a likely order."""

import heapq
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from speech_da.text import Vocabulary

START, END = "<s>", "</s>"
# A word outside the lexicon is allowed at this price, in nats, so that a clearly spoken name survives.
_UNKNOWN_WORD, _UNKNOWN_LETTER = -20.0, -1.0
_SYMBOL_MARGIN, _BEAM_MARGIN = 10.0, 25.0  # nats below the best, past which nothing is followed

History = tuple[str, ...]  # the last two words, latest first
_State = tuple[History, str, int]  # the history, the unfinished word and the previous frame's symbol


class LanguageModel(Protocol):
    @property
    def prefixes(self) -> Mapping[str, float]:
        """For each start of a word, the log probability of the commonest word that starts so."""

    def log_prob(self, word: str, history: History) -> float | None:
        """In nats, or None for a word outside the lexicon."""


@dataclass(frozen=True)
class BeamSearch:
    """Finds the path with the best `acoustic + weight * language + word_bonus * words - blank_penalty * blanks`.

    Every word costs language score and silence costs none, so without the penalty a hesitant model loses words.
    With too much, an overconfident model keeps words that were never said. The default is fair to both.
    An unfinished word is charged for its commonest completion, so that it competes fairly with finished ones.
    """

    vocabulary: Vocabulary
    language_model: LanguageModel
    weight: float = 1.2
    word_bonus: float = 0.5
    beams: int = 32
    blank_penalty: float = 1.0

    def __call__(self, log_probs: NDArray[np.float32]) -> str:
        """`[T, classes]` to lower-case text."""
        blank = self.vocabulary.blank
        # A symbol such as "<unk>" spells nothing.
        letters = [symbol.lower() if len(symbol) == 1 else "" for symbol in self.vocabulary.symbols]
        beams: dict[_State, tuple[float, str]] = {((START,), "", blank): (0.0, "")}
        for frame in log_probs - self.blank_penalty * (np.arange(log_probs.shape[1]) == blank):
            likely = [(int(i), float(frame[i])) for i in np.flatnonzero(frame >= frame.max() - _SYMBOL_MARGIN)]
            extended: dict[_State, tuple[float, str]] = {}
            for (history, word, previous), (so_far, finished) in beams.items():
                for symbol, acoustic in likely:
                    letter, score, text = letters[symbol], so_far + acoustic, finished
                    if symbol == previous or not letter or (letter == " " and not word):
                        state = (history, word, symbol if word else blank)
                    elif letter == " ":
                        state, text = ((word, history[0]), "", blank), f"{finished}{word} "
                        score += self._finishing(word, history)
                    else:
                        state = (history, word + letter, symbol)
                        score += self.weight * (self._outlook(word + letter) - self._outlook(word))
                    if state not in extended or extended[state][0] < score:
                        extended[state] = (score, text)
            best = heapq.nlargest(self.beams, extended.items(), key=lambda item: item[1][0])
            beams = {state: beam for state, beam in best if beam[0] >= best[0][1][0] - _BEAM_MARGIN}
        endings = (self._ended(history, word, *beam) for (history, word, _), beam in beams.items())
        return max(endings, default=(0, ""))[1]

    def with_blank_penalty(self, nats: float) -> "BeamSearch":
        return replace(self, blank_penalty=nats)

    def _outlook(self, start: str) -> float:
        return self.language_model.prefixes.get(start, _unknown(start)) if start else 0.0

    def _finishing(self, word: str, history: History) -> float:
        """Exchanges the outlook, which has been charged, for the word's own probability."""
        log_prob = self.language_model.log_prob(word, history)
        return (
            self.weight * ((_unknown(word) if log_prob is None else log_prob) - self._outlook(word)) + self.word_bonus
        )

    def _ended(self, history: History, word: str, score: float, finished: str) -> tuple[float, str]:
        if word:
            score, history = score + self._finishing(word, history), (word, history[0])
        return score + self.weight * (self.language_model.log_prob(END, history) or 0), (finished + word).strip()


def _unknown(word: str) -> float:
    return _UNKNOWN_WORD + _UNKNOWN_LETTER * len(word)
