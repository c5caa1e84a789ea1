"""CTC decoding that prefers real words in a likely order, and hot words."""

import copy
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from speech_da.decoding.beams import SYMBOL_MARGIN, Beams, Choice
from speech_da.decoding.hot_words import HotWords
from speech_da.decoding.language import LanguageModel, LanguageScore
from speech_da.decoding.letters import letters_of
from speech_da.decoding.paths import Step, words_of
from speech_da.errors import InputError
from speech_da.text import Vocabulary
from speech_da.text.transcript import Word, text_of

_SHORTLIST = 128
_HOT_WORD_BONUS = 6.5
_USUAL_WORD = 8.0  # nats of language score, which dropping a word would otherwise save


class Weights(NamedTuple):
    weight: float
    word_bonus: float
    blank_penalty: float


_FOR_LETTERS, _FOR_PIECES = Weights(1.2, 0.5, 1.0), Weights(0.5, 1.0, 0.0)


def default_weights(vocabulary: Vocabulary, for_letters: Weights = _FOR_LETTERS) -> Weights:
    """A model that writes word pieces has learned much of the language itself, and needs far less help."""
    return _FOR_PIECES if writes_pieces(vocabulary) else for_letters


def writes_pieces(vocabulary: Vocabulary) -> bool:
    return sum(len(spelling.strip()) > 2 for spelling in vocabulary.spellings) > len(vocabulary) / 4


class Shortlist(NamedTuple):
    """Each frame's likeliest symbols, which are all that a search reads. Both are `[T, K]`."""

    symbols: NDArray[np.int32]
    log_probs: NDArray[np.float32]

    @classmethod
    def of(cls, log_probs: "NDArray[np.float32] | Shortlist") -> "Shortlist":
        """From `[T, classes]`."""
        if isinstance(log_probs, Shortlist):
            return log_probs
        frames, classes = log_probs.shape
        symbols = np.tile(np.arange(min(classes, _SHORTLIST), dtype=np.int32), (frames, 1))
        if classes > _SHORTLIST:
            for row, frame in zip(symbols, log_probs, strict=True):
                row[:] = np.sort(np.argpartition(frame, -_SHORTLIST)[-_SHORTLIST:])
        return cls(symbols, np.take_along_axis(log_probs, symbols, axis=1))


class BeamSearch:
    """Finds the path with the best score, in nats:

    `acoustic + weight * language + word_bonus * words - blank_penalty * blanks + hot_word_bonus * hot words`.

    Every word costs language score and silence costs none, so without the penalty a hesitant model loses words. With
    too much, an overconfident model keeps words that were never said. A blank in place of a word's first piece pays for
    a word too: a mumbled "nausea or vomiting" must not shrink to something short and fluent. None stands for a default
    that suits the vocabulary. The text keeps the model's capitals, punctuation and digits, and hot words are written as
    given, unless they were heard as ordinary words.
    """

    def __init__(
        self,
        vocabulary: Vocabulary,
        language_model: LanguageModel | None = None,
        weight: float | None = None,
        word_bonus: float | None = None,
        beams: int = 32,
        blank_penalty: float | None = None,
        hot_words: str | Iterable[str] = (),
        hot_word_bonus: float | None = None,
        terms: Iterable[str] = (),
    ) -> None:
        usual = default_weights(vocabulary)
        self.vocabulary, self.language_model, self.beams = vocabulary, language_model, beams
        self.weight, self.word_bonus = check_weights(weight, word_bonus, usual)
        self.blank_penalty = _checked("The blank penalty", blank_penalty, usual.blank_penalty if language_model else 0)
        self.hot_word_bonus = _checked("The hot word bonus", hot_word_bonus, _HOT_WORD_BONUS)
        self.hot_words = HotWords(hot_words, vocabulary, terms, language_model)
        # Marks pay the blank's penalty too, or it would scatter commas.
        symbols = zip(vocabulary.spellings, letters_of(vocabulary).of, strict=True)
        self._is_blank = np.array([letters.isspace() and not text.isspace() for text, letters in symbols])
        self._is_blank[vocabulary.blank] = True
        self._opens_word = np.array([text[:1] == " " and not text.isspace() for text in letters_of(vocabulary).of])

    def __call__(self, log_probs: NDArray[np.float32] | Shortlist) -> str:
        """`[T, classes]` to text."""
        return text_of(self.words(log_probs))

    def words(
        self, log_probs: NDArray[np.float32] | Shortlist, start: float = 0.0, frame_seconds: float = 1.0
    ) -> list[Word]:
        """`[T, classes]` to timed words."""
        beams = self._start()
        for choices in self._choices(log_probs):
            beams.advance(choices)
        return list(words_of(beams.best(), start, frame_seconds))

    def stream(self, start: float = 0.0, frame_seconds: float = 1.0) -> "SearchStream":
        return SearchStream(self, start, frame_seconds)

    @property
    def settings(self) -> dict[str, Any]:
        return {
            "lm": self.language_model and self.language_model.name,
            **({"weight": self.weight, "word_bonus": self.word_bonus} if self.language_model else {}),
            "hot_words": list(self.hot_words.phrases),
            **({"terms": len(self.hot_words.terms)} if self.hot_words.terms else {}),
            "hot_word_bonus": self.hot_word_bonus,
            "blank_penalty": self.blank_penalty,
            "beams": self.beams,
        }

    def with_blank_penalty(self, nats: float) -> Self:
        return self._with(blank_penalty=nats)

    def with_weights(self, weight: float | None = None, word_bonus: float | None = None) -> Self:
        """None leaves one as it is."""
        weight, word_bonus = check_weights(weight, word_bonus, Weights(self.weight, self.word_bonus, 0))
        return self._with(weight=weight, word_bonus=word_bonus)

    def with_hot_words(self, hot_words: str | Iterable[str], bonus: float | None = None) -> Self:
        """In place of any that it has."""
        bonus = _checked("The hot word bonus", bonus, self.hot_word_bonus)
        hot = HotWords(hot_words, self.vocabulary, self.hot_words.terms, self.language_model)
        return self._with(hot_words=hot, hot_word_bonus=bonus)

    def _with(self, **changes: Any) -> Self:
        search = copy.copy(self)
        vars(search).update(changes)
        return search

    def _start(self) -> Beams:
        language = LanguageScore(self.vocabulary, self.language_model, self.weight, self.word_bonus)
        return Beams(self.vocabulary, language, self.beams, self.hot_words, self.hot_word_bonus)

    def _choices(self, log_probs: NDArray[np.float32] | Shortlist) -> Iterator[list[Choice]]:
        """Each frame's, best first. A frame that is not a number counts as a blank."""
        symbols, log_probs = Shortlist.of(log_probs)
        scores = log_probs - self.blank_penalty * self._is_blank[symbols]
        if self.language_model:
            likeliest = np.take_along_axis(symbols, log_probs.argmax(axis=1, keepdims=True), axis=1)
            scores -= self.weight * _USUAL_WORD * (self._opens_word[likeliest] & self._is_blank[symbols])
        margin = SYMBOL_MARGIN + (max(0, self.hot_word_bonus) if self.hot_words.by_letters else 0)
        counts = (scores >= scores.max(axis=1, keepdims=True) - margin).sum(axis=1)
        ranks = np.argsort(-scores, axis=1, kind="stable")
        ranked = (np.take_along_axis(values, ranks, axis=1) for values in (symbols, scores, log_probs))
        for count, *columns in zip(counts.tolist(), *ranked, strict=True):
            choices = zip(*(column[:count].tolist() for column in columns), strict=True)
            yield list(choices) or [(self.vocabulary.blank, 0.0, 0.0)]


class SearchStream:
    """A search that is fed a piece at a time. However the frames are cut up, the words are those of the whole."""

    def __init__(self, search: BeamSearch, start: float, frame_seconds: float) -> None:
        self._search, self._beams = search, search._start()
        self._start, self._frame_seconds, self._frames_given = start, frame_seconds, 0

    def feed(self, log_probs: NDArray[np.float32]) -> list[Word]:
        """Takes the next `[T, classes]`, and returns the words that no later frame can change."""
        for choices in self._search._choices(log_probs):
            self._beams.advance(choices)
        return self._words(self._beams.settled())

    def finish(self) -> list[Word]:
        """The words that are left."""
        steps, self._beams = self._beams.best(), self._search._start()
        return self._words(steps)

    def _words(self, steps: list[Step]) -> list[Word]:
        words = list(words_of(steps, self._start, self._frame_seconds, self._frames_given))
        self._frames_given += len(steps)
        return words


def check_weights(weight: float | None, word_bonus: float | None, usual: Weights = _FOR_PIECES) -> tuple[float, float]:
    """Both, with the usual ones for None."""
    weight = _checked("The language model's weight", weight, usual.weight, least=0)
    return weight, _checked("The word bonus", word_bonus, usual.word_bonus)


def _checked(name: str, value: float | None, default: float, least: float = -100) -> float:
    if value is None:
        return default
    if not least <= value <= 100:
        raise InputError(f"{name} is {value}. Give a number from {least} to 100, such as {default}.")
    return float(value)
