"""CMU Sphinx's general US English trigram model, which the pocketsphinx package carries."""

import math
import re
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

import pocketsphinx

from speech_da.decoding.arpa import END
from speech_da.decoding.language import History, prefixes_of
from speech_da.decoding.lm_names import ENGLISH
from speech_da.text import normalise

_NATS = math.log(1.0001)  # Sphinx's logarithms have this base
_ABSENT = -(10**8)
_COMMON, _EACH_MORE = -11.5, -3.0  # nats: the 5,000th commonest word, and what another word of a phrase may add
_PLAIN_WORD = re.compile(r"^[a-z]+(?:'[a-z]+)?(?= )", re.MULTILINE)


class English:
    """About 70,000 words. A `LanguageModel` for `BeamSearch`."""

    name, order = ENGLISH, 3

    def __init__(self) -> None:
        self._model = pocketsphinx.NGramModel.readfile(pocketsphinx.get_model_path("en-us/en-us.lm.bin"))
        # The model cannot list its words, but the pronouncing dictionary beside it holds them all.
        dictionary = Path(pocketsphinx.get_model_path("en-us/cmudict-en-us.dict")).read_text(encoding="utf-8")
        scores = {word: self._model.prob([word]) for word in _PLAIN_WORD.findall(dictionary)}
        self._words = {word for word, score in scores.items() if score > _ABSENT}
        self._common = {word: score * _NATS for word, score in scores.items() if score * _NATS >= _COMMON}
        self.word_count = len(self._words)
        self.prefixes = prefixes_of({word: scores[word] * _NATS for word in self._words})

    def log_prob(self, word: str, history: History) -> float | None:
        return self._model.prob([word, *history]) * _NATS if word in self._words or word == END else None

    def are_common(self, words: Sequence[str]) -> bool:
        return bool(words) and all(word in self._common for word in words)

    def is_ordinary(self, words: Sequence[str]) -> bool:
        """Whether they come together by chance more often than a name would: "we work" does, and "new york" not."""
        return sum(self._common.get(word, -math.inf) - _EACH_MORE for word in words) >= _COMMON - _EACH_MORE

    def known_share(self, texts: Iterable[str]) -> float:
        """The share of the texts' words that are in the lexicon; 1 if there are none."""
        words = [word for text in texts for word in normalise(text).split()]
        return sum(word in self._words for word in words) / len(words) if words else 1.0


@cache
def english() -> English:
    return English()
