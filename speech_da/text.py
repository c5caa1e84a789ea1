"""The one text normalisation for training and scoring, and the output vocabulary."""

import re
import unicodedata
from collections import Counter
from collections.abc import Container, Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache

_APOSTROPHES = re.compile("[\u2018\u2019\u201b\u02bc\u00b4`]")
_DIACRITICS = re.compile("[\u0300-\u036f]")
_QUOTE_MARKS = re.compile(r"(?<!\w)'|'(?!\w)")
_TAGS = re.compile(r"\[[^\[\]]*\]|<[^\s<>]+>")
_SPOKEN_PUNCTUATION = "%&@"


def normalise(text: str, keep: Container[str] = ()) -> str:
    """Lower case, without diacritics, punctuation or tags like [noise] and <unk>; an apostrophe stays inside a word.

    Digits, symbols and other scripts stay, since they stand for something that was said. So do the
    lower-case letters in `keep`, for a model that spells with diacritics.
    """
    text = _TAGS.sub(" ", text)
    if text.isascii():  # the same result, many times as fast
        text = text.translate(_PLAIN_ASCII)
    else:
        letters = unicodedata.normalize("NFC", _APOSTROPHES.sub("'", text)).lower()
        text = "".join(letter if letter.isalpha() and letter in keep else _plain(letter) for letter in letters)
    return " ".join((_QUOTE_MARKS.sub(" ", text) if "'" in text else text).split())


@lru_cache(maxsize=4096)
def _plain(letter: str) -> str:
    parts = _APOSTROPHES.sub("'", unicodedata.normalize("NFKD", letter))
    return "".join(map(_without_punctuation, _DIACRITICS.sub("", parts.casefold())))


def _without_punctuation(character: str) -> str:
    category = unicodedata.category(character)
    if category == "Cf":  # invisible, such as a soft hyphen
        return ""
    if category[0] == "P" and character not in "'" + _SPOKEN_PUNCTUATION:
        return " "
    return character


_PLAIN_ASCII = {code: _plain(chr(code)) for code in range(128)}


@dataclass(frozen=True)
class Vocabulary:
    """A CTC model's output symbols, by id. The default is blank, apostrophe, space and a to z.

    Some pretrained models end a transcript with a space and others do not. `may_close_with_space` accepts both.
    """

    symbols: tuple[str, ...] = ("", *"' abcdefghijklmnopqrstuvwxyz")
    blank: int = 0
    may_close_with_space: bool = False

    def __len__(self) -> int:
        return len(self.symbols)

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {symbol.lower(): index for index, symbol in enumerate(self.symbols) if index != self.blank}

    def encode(self, text: str) -> list[int]:
        """Label ids of the normalised text, less the characters that the model cannot emit."""
        known = "".join(filter(self._ids.__contains__, normalise(text, self._ids)))
        return list(map(self._ids.__getitem__, " ".join(known.split())))

    def decode(self, labels: Iterable[int]) -> str:
        return " ".join("".join(self.symbols[label] for label in labels if label != self.blank).split())

    def unknown_characters(self, texts: Iterable[str]) -> Counter[str]:
        """How often each character that `encode` drops occurs."""
        known = "".join(chr(code) for code, plain in _PLAIN_ASCII.items() if plain in self._ids)
        doubtful = filter(re.compile(f"[^\\s{re.escape(known)}]" if " " in self._ids else ".").search, texts)
        characters = (character for text in doubtful for character in normalise(text, self._ids))
        return Counter(character for character in characters if character not in self._ids)


def describe_characters(counts: Counter[str]) -> str:
    commonest = ", ".join(f"{character!r} x{count}" for character, count in counts.most_common(10))
    return f"{counts.total()} characters are outside the vocabulary ({commonest})"
