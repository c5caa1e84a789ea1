"""Takes from a text what was not said: tags, punctuation, capitals and, for some models, diacritics."""

import re
import unicodedata
from collections.abc import Callable, Container
from functools import lru_cache

_APOSTROPHES = re.compile("[\u2018\u2019\u201b\u02bc\u00b4`]")
_DIACRITICS = re.compile("[\u0300-\u036f]")
_QUOTE_MARKS = re.compile(r"(?<!\w)'|'(?!\w)")
# Those of Latin, Greek and Cyrillic, the vowel points of Hebrew and Arabic, and Arabic's stretching line.
_OPTIONAL_MARKS = re.compile("[\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u0640\u064b-\u065f\u0670]")
TAGS = re.compile(
    r"\[[^\[\]]*\]|\{[^{}]*\}|<[^\s<>]+>|<\s*[^\W\d_]{2}[^<>]*>"  # but not "a < b > c"
    r"|\((?i:inaudible|unintelligible|indistinct|indiscernible|unclear|cross ?talk|laugh(?:s|ing|ter)|coughs|sighs"
    r"|(?:long )?pause|silence|applause|music)[\d\s:.,-]*\)"  # other words in round brackets were said
)
INAUDIBLE = re.compile(
    r"""[\[({<]\s*(?:inaud|unintel|indist|indisc|unclear|incompr|cross.?talk|overlap|unv(?:erst|\b))[^\[\](){}<>]{0,60}
    [\])}>]|[\[(][\s?]*\?[\s?]*[\])]|\[[^\[\]]{1,60}\?\]|_{3,}|(?<!\S)(?:\?{3,}|x{3,}\b)|\binaudible(?=[ ]\d+:\d)""",
    re.IGNORECASE | re.VERBOSE,
)
_SPOKEN_PUNCTUATION = "%&@"


def normalise(text: str, keep: Container[str] = ()) -> str:
    """Lower case, without diacritics, punctuation or tags like [noise] and <unk>; an apostrophe stays inside a word.

    Digits, symbols and other scripts stay, since they stand for something that was said. So do the
    lower-case letters and marks in `keep`, for a model that spells with diacritics.
    """
    text = without_tags(text)
    if text.isascii():  # the same result, many times as fast
        text = text.translate(_PLAIN_ASCII)
    else:
        letters = lower_case(unicodedata.normalize("NFC", _APOSTROPHES.sub("'", text)))
        text = "".join(_kept(letter, keep) or plain_letter(letter) for letter in letters)
    return " ".join((_QUOTE_MARKS.sub(" ", text) if "'" in text else text).split())


def without_tags(text: str) -> str:
    return TAGS.sub(" ", text)


def bare_words(text: str) -> list[str]:
    """The words without their punctuation. Capitals and diacritics stay."""
    text = "".join(map(_without_punctuation, unicodedata.normalize("NFKC", _APOSTROPHES.sub("'", text))))
    return _QUOTE_MARKS.sub(" ", text).split()


def lower_case(text: str) -> str:
    """Python's own gives Turkish's dotted capital a second dot."""
    return text.replace("\u0130", "i").lower()


def with_writable_marks(text: str, can_write: Callable[[str], bool]) -> str:
    """Less the diacritics and vowel points that a model has no way to write."""

    def written(letter: str) -> str:
        parts = unicodedata.normalize("NFD", letter)
        if letter.isascii() or can_write(letter) or all(map(can_write, parts)):
            return letter
        bare = _OPTIONAL_MARKS.sub("", parts)
        return unicodedata.normalize("NFC", bare if all(map(can_write, bare)) else bare.casefold())

    return text if text.isascii() else "".join(map(written, unicodedata.normalize("NFC", text)))


def _kept(letter: str, keep: Container[str]) -> str:
    """The letter as `keep` has it: whole, as a base and its marks, or not at all."""
    if not keep or unicodedata.category(letter)[0] not in "LM":
        return ""
    parts = letter if letter in keep else unicodedata.normalize("NFD", letter)
    return parts if all(part in keep for part in parts) else ""


@lru_cache(maxsize=4096)
def plain_letter(letter: str) -> str:
    """In lower case without diacritics. Punctuation becomes a space."""
    parts = _APOSTROPHES.sub("'", unicodedata.normalize("NFKD", letter))
    return "".join(map(_without_punctuation, _DIACRITICS.sub("", parts.casefold())))


def _without_punctuation(character: str) -> str:
    category = unicodedata.category(character)
    if category == "Cf":  # invisible, such as a soft hyphen
        return ""
    if category[0] == "P" and character not in "'" + _SPOKEN_PUNCTUATION:
        return " "
    return character


_PLAIN_ASCII = {code: plain_letter(chr(code)) for code in range(128)}
