"""The one text normalisation for training and scoring."""

import re
import unicodedata
from collections.abc import Container
from functools import lru_cache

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


def without_tags(text: str) -> str:
    return _TAGS.sub(" ", text)


def bare_words(text: str) -> list[str]:
    """The words without their punctuation. Capitals and diacritics stay."""
    text = "".join(map(_without_punctuation, unicodedata.normalize("NFC", _APOSTROPHES.sub("'", text))))
    return _QUOTE_MARKS.sub(" ", text).split()
