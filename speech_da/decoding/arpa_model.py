"""A back-off n-gram model from an ARPA file, in 16 bytes an n-gram."""

import math
from array import array
from pathlib import Path

import numpy as np

from speech_da.decoding.arpa import END, START, UNKNOWN, ArpaReader
from speech_da.decoding.language import History, prefixes_of
from speech_da.decoding.letters import letters_of
from speech_da.errors import InputError
from speech_da.text import Vocabulary

_NATS = math.log(10)
_MARKS = (START, END, UNKNOWN)


class ArpaModel:
    """A `LanguageModel` whose words are spelled as `vocabulary` spells them, whatever the file's case and diacritics.

    The search prices unknown words itself, since files give <unk> anything from -1 to -100.
    """

    def __init__(self, path: Path, vocabulary: Vocabulary) -> None:
        reader, letters = ArpaReader(path), letters_of(vocabulary)
        self.name, self.order = str(path), len(reader.sizes)
        unigrams: dict[str, tuple[float, float]] = {}
        for log_prob, (word,), backoff in reader.entries(1):
            # A common patch puts a copy of <s>, renamed </s>, ahead of the real one.
            if word in unigrams and word.lower() not in _MARKS:
                raise reader.problem(f"lists {word!r} twice")
            unigrams[word] = log_prob, backoff
        ids = {word: number for number, word in enumerate(unigrams)}
        self._unigrams = list(unigrams.values())
        self._ids: dict[str, int] = {}
        for word in sorted(unigrams, key=unigrams.__getitem__, reverse=True):  # of "The" and "the", the likelier stays
            if word.lower() in _MARKS:
                self._ids.setdefault(word.lower(), ids[word])
            elif word[0] + word[-1] not in ("<>", "[]"):  # a tag such as [noise]
                spelled = letters.plain(word).strip(" '")
                if spelled and " " not in spelled and not letters.unwritable(spelled):
                    self._ids.setdefault(spelled, ids[word])
        words = {word: self._unigrams[number][0] * _NATS for word, number in self._ids.items() if word not in _MARKS}
        if not words:
            raise InputError(f"{path}: the acoustic model can spell none of its words. Use one in the same language.")
        self.word_count, self.prefixes = len(words), prefixes_of(words)
        self._longer = [_Ngrams(reader, order, ids) for order in range(2, self.order + 1)]

    def log_prob(self, word: str, history: History) -> float | None:
        if word not in self._ids:
            return None
        ngram = tuple(self._ids.get(each, -1) for each in (*reversed(history[: self.order - 1]), word))
        backoff = 0.0
        while not (found := self._find(ngram)):
            backoff += (self._find(ngram[:-1]) or (0.0, 0.0))[1]
            ngram = ngram[1:]
        return (backoff + found[0]) * _NATS

    def _find(self, ngram: tuple[int, ...]) -> tuple[float, float] | None:
        """Its log10 probability and back-off weight."""
        if -1 in ngram:
            return None
        return self._longer[len(ngram) - 2].find(ngram) if ngram[1:] else self._unigrams[ngram[0]]


class _Ngrams:
    """Those of one order, sorted by a 64-bit hash of their words' ids. As in KenLM, the words are not kept."""

    def __init__(self, reader: ArpaReader, order: int, ids: dict[str, int]) -> None:
        hashes, values = array("q"), array("f")
        try:
            for log_prob, words, backoff in reader.entries(order):
                hashes.append(hash(tuple(map(ids.__getitem__, words))))
                values.extend((log_prob, backoff))
        except KeyError as error:
            raise reader.problem(f"the word {error} is not among the 1-grams") from None
        rows = np.argsort(hashes)
        self._hashes, self._values = np.asarray(hashes)[rows], np.asarray(values).reshape(-1, 2)[rows]

    def find(self, ngram: tuple[int, ...]) -> tuple[float, float] | None:
        row = self._hashes.searchsorted(key := hash(ngram))
        if row == len(self._hashes) or self._hashes.item(row) != key:
            return None
        return self._values.item(row, 0), self._values.item(row, 1)
