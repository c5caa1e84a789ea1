"""The one text normalisation for training and scoring, and the output vocabulary."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

_APOSTROPHES = re.compile("[\u2018\u2019\u201b\u02bc\u00b4`]")
_DIACRITICS = re.compile("[\u0300-\u036f]")
_QUOTE_MARKS = re.compile(r"(?<!\w)'|'(?!\w)")
_SPOKEN_PUNCTUATION = "%&@"


def normalise(text: str) -> str:
    """Lower case, without diacritics or punctuation; an apostrophe stays inside a word.

    Digits, symbols and other scripts stay, since they stand for something that was said.
    """
    text = unicodedata.normalize("NFKD", _APOSTROPHES.sub("'", text))
    text = _DIACRITICS.sub("", _APOSTROPHES.sub("'", text).casefold())
    text = "".join(map(_without_punctuation, text))
    return " ".join(_QUOTE_MARKS.sub(" ", text).split())


def _without_punctuation(character: str) -> str:
    category = unicodedata.category(character)
    if category == "Cf":  # invisible, such as a soft hyphen
        return ""
    if category[0] == "P" and character not in "'" + _SPOKEN_PUNCTUATION:
        return " "
    return character


@dataclass(frozen=True)
class Vocabulary:
    """A CTC model's output symbols, by id. The default is blank, apostrophe, space and a to z."""

    symbols: tuple[str, ...] = ("", *"' abcdefghijklmnopqrstuvwxyz")
    blank: int = 0

    def __len__(self) -> int:
        return len(self.symbols)

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {symbol: index for index, symbol in enumerate(self.symbols) if index != self.blank}

    def encode(self, text: str) -> list[int]:
        """Label ids of the normalised text, less the characters that the model cannot emit."""
        known = "".join(character for character in normalise(text) if character in self._ids)
        return [self._ids[character] for character in " ".join(known.split())]

    def decode(self, labels: Iterable[int]) -> str:
        return " ".join("".join(self.symbols[label] for label in labels if label != self.blank).split())

    def unknown_characters(self, texts: Iterable[str]) -> Counter[str]:
        """How often each character that `encode` drops occurs."""
        return Counter(character for text in texts for character in normalise(text) if character not in self._ids)


def describe_characters(counts: Counter[str]) -> str:
    commonest = ", ".join(f"{character!r} x{count}" for character, count in counts.most_common(10))
    return f"{counts.total()} characters are outside the vocabulary ({commonest})"
