"""Typed and heard words, in a form in which they can be compared."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from speech_da.text import normalise
from speech_da.text.cues import units_in
from speech_da.text.disfluencies import with_optional_disfluencies
from speech_da.text.normalising import INAUDIBLE, TAGS
from speech_da.text.scripts import units_of
from speech_da.text.spelling import spelled_out
from speech_da.text.terms import terms_of
from speech_da.text.transcript import Word
from speech_da.typed import Turn

_MARK_OR_WORD = re.compile(rf"(?P<inaudible>(?ix:{INAUDIBLE.pattern}))|(?:{TAGS.pattern})|\S(?:(?!___)[^\s\[({{<])*")
_LONGEST_REPEAT = 5  # words
_DICTATED = re.compile(  # said twice, they are two
    r"zero|one|two|three|four|five|six|seven|eight|nine|null|eins|zwei|drei|vier|funf|sechs|sieben|acht|neun"
    r"|[b-hj-z]|\d+"
)


class Token(NamedTuple):
    """`written` holds any space before it, and any tags after. `key` is its letters, and empty if inaudible."""

    written: str
    key: str
    is_filler: bool = False
    speaker: str | None = None
    start: float = 0.0
    end: float = 0.0
    confidence: float = 1.0


def typed_tokens(turns: Iterable[Turn], english: bool) -> list[Token]:
    tokens: list[Token] = []
    for speaker, text in turns:
        opening, text = "", " " + " ".join(text.split())
        first = len(tokens)
        for found in _MARK_OR_WORD.finditer(text):
            space = " " * (text[found.start() - 1] == " ")
            is_word = not found["inaudible"] and normalise(found[0])
            for n, unit in enumerate(units_of(found[0]) if is_word else [found[0]]):
                written = space * (not n) + unit
                if found["inaudible"] or normalise(unit):
                    token = Token(written, "") if found["inaudible"] else _token(written, english)
                    tokens.append(token._replace(written=opening + written, speaker=speaker))
                    opening = ""
                elif len(tokens) > first:
                    tokens[-1] = tokens[-1]._replace(written=tokens[-1].written + written)
                else:
                    opening += written
    return tokens


def heard_tokens(words: Iterable[Word], english: bool) -> list[Token]:
    return [
        _token(text, english)._replace(start=start, end=end, confidence=word.confidence)
        for word in words
        for text, start, end in units_in(word.text, word.start, word.end)
        if normalise(text)
    ]


def as_written(tokens: Iterable[Token]) -> str:
    return "".join(token.written for token in tokens).strip()


def count_words(tokens: Iterable[Token]) -> int:
    return sum(bool(token.key) for token in tokens)


def inaudible_places(text: str) -> Iterator[tuple[int, int]]:
    """The characters at which each mark such as `[inaudible]` starts and ends."""
    return (found.span() for found in INAUDIBLE.finditer(text))


def first_sayings(tokens: Sequence[Token]) -> list[int]:
    """For each token its own place or, in a repeat such as "I was, um, I was", the place where it was first said."""
    first = list(range(len(tokens)))
    places = [n for n, token in enumerate(tokens) if not token.is_filler]
    keys = [tokens[n].key for n in places]
    for n, key in enumerate(keys):
        for size in range(1, min(_LONGEST_REPEAT, n) + 1):
            if keys[n - size : n] == keys[n : n + size] and not _DICTATED.fullmatch(key):
                for k in range(n, n + size):
                    first[places[k]] = first[places[k - size]]
    return first


@lru_cache(maxsize=2**16)
def _token(written: str, english: bool) -> Token:
    said = spelled_out(written, str.isalpha) if english else written
    key = re.sub("[ ']", "", normalise(said)) or normalise(written)
    terms = with_optional_disfluencies(terms_of(written, english), english)
    return Token(written, key, is_filler=all(() in slot for term in terms for slot in term.slots))
