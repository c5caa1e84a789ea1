"""CTC beam search with an n-gram model from an ARPA file."""

import copy
import os
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import Levenshtein

from speech_da.decoding.spelled_model import STOP, SpelledModel
from speech_da.errors import InputError, missing_extra
from speech_da.text import Vocabulary, normalise

try:
    from ctc_beam_decoder import build_ctcdecoder
except ImportError:
    raise missing_extra("--lm, which does not run on Linux on Arm or on Intel Macs,", "lm") from None

WEIGHT, WORD_BONUS, HOT_WORD_BONUS = 1.5, 1.5, 10.0
_BEAMS = 100
_SYMBOL_FLOOR, _BEAM_MARGIN = -5.0, -15.0  # in nats: what is not followed, outright and below the best beam
_UNKNOWN_WORD = -14.0  # log10. Lower makes slightly fewer errors on accented speech, but loses more names.
_FILLER_MARGIN = 1.5  # log10: a word this much likelier than its phrase's rarest gets no bonus
_TUNING_WEIGHTS = (0.25, 0.5, 1.0, 2.0)
_TUNING_STEPS = ((0.5, 2.0), (0.25, 1.0))  # of the weight and the word bonus


class LMSearch:
    """Seeks the text with the best score, in nats:

    `log P(text | audio) + weight * log P(text) + word_bonus * words + hot_word_bonus * hot words`,

    where each blank frame costs `blank_penalty`. None stands for the default. A word outside the model is dear, but
    survives where the acoustic model is sure of its letters.
    """

    def __init__(
        self,
        vocabulary: Vocabulary,
        path: str | os.PathLike[str],
        weight: float | None = None,
        word_bonus: float | None = None,
        hot_words: Sequence[str] = (),
        hot_word_bonus: float | None = None,
        blank_penalty: float = 0.0,
    ) -> None:
        self.vocabulary, self.path, self.blank_penalty = vocabulary, Path(path), blank_penalty
        self.weight = _checked("The language model's weight", weight, WEIGHT, least=0)
        self.word_bonus = _checked("The word bonus", word_bonus, WORD_BONUS)
        self.hot_word_bonus = _checked("The hot word bonus", hot_word_bonus, HOT_WORD_BONUS)
        # A symbol such as "<unk>" spells nothing, and so counts as a blank. "A" and "a" count as one letter.
        self._columns: dict[str, list[int]] = {"": [], " ": [], STOP: []}
        for index, symbol in enumerate(vocabulary.symbols):
            spells = len(symbol) == 1 and index != vocabulary.blank
            self._columns.setdefault(symbol.lower() if spells else "", []).append(index)
        self.hot_words = list(dict.fromkeys(_spelled(phrase, self._columns) for phrase in hot_words))
        self._model = SpelledModel(self.path, self._columns, add=" ".join(self.hot_words).split())
        self._boosted = sorted({word for phrase in self.hot_words for word in self._without_fillers(phrase)})
        self._decoder = self._load()

    def __call__(self, log_probs: NDArray[np.float32]) -> str:
        """`[T, classes]` to lower-case text."""
        if not len(log_probs) or np.isnan(log_probs).any():
            return ""
        scores = log_probs - self.blank_penalty * (np.arange(log_probs.shape[1]) == self.vocabulary.blank)
        merged = np.stack([np.logaddexp.reduce(scores[:, ids], axis=1) for ids in self._columns.values()], axis=1)
        # The library takes a closing space for the start of an unknown word. So every text ends with " " and STOP.
        ending = np.array([[0 if symbol == wanted else -np.inf for symbol in self._columns] for wanted in (" ", STOP)])
        text: str = self._decoder.decode(
            np.concatenate([merged, ending]),
            beam_width=_BEAMS,
            beam_prune_logp=_BEAM_MARGIN,
            token_min_logp=_SYMBOL_FLOOR,
            hotwords=self._boosted,
            hotword_weight=self.hot_word_bonus,
        )
        return text.removesuffix(STOP).strip()

    @property
    def settings(self) -> dict[str, Any]:
        return {
            "lm": str(self.path),
            "weight": self.weight,
            "word_bonus": self.word_bonus,
            "hot_words": list(self.hot_words),
            "hot_word_bonus": self.hot_word_bonus,
            "blank_penalty": self.blank_penalty,
            "beams": _BEAMS,
        }

    def with_blank_penalty(self, nats: float) -> Self:
        """A search that shares the loaded model."""
        search = copy.copy(self)
        search.blank_penalty = nats
        return search

    def tuned(self, log_probs: Sequence[NDArray[np.float32]], references: Sequence[str]) -> Self:
        """A search with the weight and word bonus that make the fewest word errors on these clips.

        It tries a few weights, then walks downhill from the best. On a tie, the present pair stays.
        """
        wanted = [normalise(reference).split() for reference in references]

        def word_errors(search: Self) -> int:
            heard = (normalise(search(clip)).split() for clip in log_probs)
            return sum(Levenshtein.distance(*pair) for pair in zip(wanted, heard, strict=True))

        errors = {(self.weight, self.word_bonus): word_errors(self)}

        def best_after(pairs: Iterable[tuple[float, float]]) -> tuple[float, float]:
            for pair in pairs:
                if pair[0] >= 0 and pair not in errors:
                    errors[pair] = word_errors(self._with_weights(*pair))
            return min(errors, key=errors.__getitem__)

        best = best_after((weight, self.word_bonus) for weight in _TUNING_WEIGHTS)
        for weight_step, bonus_step in _TUNING_STEPS:
            centre = None
            while best != centre:
                centre = best
                best = best_after(
                    (round(centre[0] + up * weight_step, 6), round(centre[1] + right * bonus_step, 6))
                    for up, right in ((1, 0), (-1, 0), (0, 1), (0, -1))
                )
        return self._with_weights(*best)

    def _with_weights(self, weight: float, word_bonus: float) -> Self:
        search = copy.copy(self)
        search.weight, search.word_bonus = weight, word_bonus
        search._decoder = search._load()  # the library fixes both when it loads a model
        return search

    def _without_fillers(self, phrase: str) -> list[str]:
        """The library favours single words, and "bank of china" must not put "of" everywhere."""
        log_probs = {word: self._model.words[word] for word in phrase.split()}
        return [word for word in log_probs if log_probs[word] <= min(log_probs.values()) + _FILLER_MARGIN]

    def _load(self) -> Any:
        try:
            with _silenced_stderr():
                return build_ctcdecoder(
                    list(self._columns),
                    self._model.copy,
                    [*self._model.words, STOP],
                    alpha=self.weight,
                    beta=self.word_bonus,
                    unk_score_offset=_UNKNOWN_WORD,
                )
        except ValueError as error:
            raise InputError(f"{self.path}: KenLM refuses it ({error}). Build it again.") from None


def _checked(name: str, value: float | None, default: float, least: float = -100) -> float:
    if value is None:
        return default
    if not least <= value <= 100:
        raise InputError(f"{name} is {value}. Give a number from {least} to 100, such as {default}.")
    return float(value)


def _spelled(phrase: str, letters: Collection[str]) -> str:
    spelled = normalise(phrase, letters)
    if not spelled:
        raise InputError(f"The hot word {phrase!r} has no letters. Give a word or a phrase.")
    if missing := sorted(set(spelled).difference(letters)):
        raise InputError(
            f"The hot word {phrase!r} holds {', '.join(map(repr, missing))}, which the model cannot write. "
            "Spell it as it is said."
        )
    return spelled


@contextmanager
def _silenced_stderr() -> Iterator[None]:
    """KenLM draws a progress bar from C++, past `sys.stderr`."""
    sys.stderr.flush()
    saved = os.dup(2)
    try:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)
