"""What a language model adds to a path's score, letter by letter."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Protocol

from speech_da.decoding.arpa import END, START
from speech_da.decoding.letters import letters_of, whole_characters
from speech_da.text import Vocabulary

# A word outside the lexicon is allowed at this price, in nats, so that a clearly spoken name survives.
_UNKNOWN_WORD, _UNKNOWN_LETTER = -20.0, -1.0
_RARE_WORD = -14.0  # for a hot word outside a lexicon that covers ordinary speech
# In written style, a run of numbers and spelled letters, as in "$3.50" or "J-o-h-n", costs the same whatever it holds.
_CODE, _ANY_CODE = -7.0, "<code>"
_NUMBER = re.compile(r"(?:\d|[^\w'\ufffd])+(?:st?|nd?|rd?|th?|[ap]m?)?")
# A clip may start or end within a sentence, and no word must be made up to round it off. In written style only.
_CUT_SHORT = -1.0
_FAIR_LEXICON, _FULL_LEXICON = 5000, 50_000  # words that cover most of what is said, and nearly all

SKIPPED_SPACE = "\x00"  # stands in an unfinished word where the model's likeliest symbol began a new one
HOT_WORD = "\x01"  # stands for an unfinished word that is a whole hot word, and has been paid for
_AFTER_HOT_WORD = (HOT_WORD, f"{HOT_WORD}'", f"{HOT_WORD}'s")

History = tuple[str, ...]  # the last words, latest first
Context = tuple[History, str]  # with the unfinished word


class LanguageModel(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def order(self) -> int: ...

    @property
    def word_count(self) -> int: ...

    @property
    def prefixes(self) -> Mapping[str, float]:
        """For each start of a word, the log probability of the commonest word that starts so."""

    def log_prob(self, word: str, history: History) -> float | None:
        """In nats, or None for a word outside the lexicon."""


def coverage(model: LanguageModel) -> float:
    """From 0.1 to 1. Where a model knows few words, an unknown one is no sign of a mistake."""
    return min(1.0, max(0.1, model.word_count / _FAIR_LEXICON))


def prefixes_of(log_probs: Mapping[str, float]) -> dict[str, float]:
    """`LanguageModel.prefixes`, from each word's log probability."""
    return {
        word[:length]: log_probs[word]
        for word in sorted(log_probs, key=log_probs.__getitem__)
        for length in range(1, len(word) + 1)
    }


class LanguageScore:
    """`weight * log P(words) + word_bonus * words`, or nothing without a model.

    An unfinished word is charged for its commonest completion, so that it competes fairly with finished ones.
    """

    def __init__(self, vocabulary: Vocabulary, model: LanguageModel | None, weight: float, word_bonus: float) -> None:
        self._model, self._weight, self._word_bonus = model, weight, word_bonus
        self._letters, self._has_style = letters_of(vocabulary), vocabulary.has_style
        self._outlook = lru_cache(maxsize=1 << 14)(self._commonest)
        # Unknown words are common with a small lexicon, and in written style.
        self.invites_gluing = model is not None and (model.word_count < _FULL_LEXICON or self._has_style)

    def spelled(self, context: Context, letters: str) -> tuple[Context, float] | None:
        """The context after more letters and spaces, and what they add. None if they run on from a hot word."""
        history, word = context
        *finished, unfinished = self._letters.joined(word, letters).split(" ")
        if word.startswith(HOT_WORD):
            ending = (finished.pop(0) if finished else unfinished).replace(SKIPPED_SPACE, "")
            if ending not in _AFTER_HOT_WORD:
                return None
            if unfinished.startswith(HOT_WORD):
                return (history, ending), 0.0
            word = ""
        unfinished = unfinished.lstrip(SKIPPED_SPACE)
        if not self._model:
            return (history, unfinished and "-"), 0.0  # only whether a word is open matters
        gain = self._weight * (self._outlook(unfinished) - self._outlook(word))
        for each in finished:
            history, price = self._finished(history, each)
            gain += price
        return (history, unfinished), gain

    def after_hot_word(self, history: History, words: Iterable[str]) -> tuple[Context, float]:
        gain = 0.0
        for word in words if self._model else ():
            history, price = self._finished(history, word, is_hot=True)
            gain += price
        return (history, HOT_WORD), gain

    def ended(self, context: Context) -> float:
        """What the end of the speech adds."""
        closed = self.spelled(context, " ")
        if not closed or not self._model:
            return 0.0
        (history, _), gain = closed
        log_prob = self._model.log_prob(END, history) or 0
        return gain + self._weight * (max(log_prob, _CUT_SHORT) if self._has_style else log_prob)

    def _commonest(self, start: str) -> float:
        assert self._model
        if not (plain := self._plain(whole_characters(start))):
            return 0.0
        if self._has_style and _NUMBER.fullmatch(plain):
            return _CODE
        return self._model.prefixes.get(plain, _unknown(start))

    def _finished(self, history: History, word: str, is_hot: bool = False) -> tuple[History, float]:
        assert self._model
        if not (plain := self._plain(word)):
            return history, 0.0
        is_spelled = len(plain) == 1 and (history[0] == _ANY_CODE or plain not in "ai")
        if self._has_style and (is_spelled or _NUMBER.fullmatch(plain)):
            if history[0] == _ANY_CODE:
                return history, 0.0
            plain, log_prob = _ANY_CODE, _CODE
        elif (known := self._model.log_prob(plain, history)) is not None:
            is_first = self._has_style and history[0] == START
            log_prob = max(known, _CUT_SHORT + (self._model.log_prob(plain, ()) or 0)) if is_first else known
        else:
            log_prob = _unknown(word)
            log_prob += coverage(self._model) * (_RARE_WORD - log_prob) if is_hot else 0.0
        return (plain, *history)[: max(1, self._model.order - 1)], self._weight * log_prob + self._word_bonus

    def _plain(self, word: str) -> str:
        word = word.replace(SKIPPED_SPACE, "")
        if not word.isascii():  # stray bytes
            word = word.encode(errors="surrogateescape").decode(errors="replace")
        return word.strip("'") if self._has_style else word  # quotation marks


def _unknown(word: str) -> float:
    """Words that are run together pay one by one, or gluing them would be the cheapest way to say them."""
    parts = [part for part in word.split(SKIPPED_SPACE) if part]
    return _UNKNOWN_WORD * len(parts) + _UNKNOWN_LETTER * sum(map(len, parts))
