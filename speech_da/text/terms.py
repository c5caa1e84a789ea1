"""A text as its written terms, each with the words that it may stand for."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from speech_da.text.normalising import bare_words, lower_case, without_tags
from speech_da.text.numbers import Guess
from speech_da.text.scripts import units_of
from speech_da.text.spelling import choices, written_words

_INITIALS = re.compile(r"\W*(?:[^\W\d_]\.)+[^\W\d_]\W*")
_NO_VOWEL = re.compile("[b-df-hj-np-tv-xz]+", re.IGNORECASE)
_DIGIT_OR_LONE_LETTER = re.compile(r"\d|(?<![\w'\u2019])[^\W\d_](?![\w'\u2019])")

Reading = tuple[str, ...]  # words in lower case
Slot = tuple[Reading, ...]  # the ways to say one part of a term, with the likeliest first


class Term(NamedTuple):
    """What is written between spaces, with its punctuation. In a script without spaces, it is one character."""

    written: str
    slots: tuple[Slot, ...]
    follows_space: bool = True


def terms_of(text: str, english: bool = True) -> list[Term]:
    """Only `english` has readings for numbers, symbols and abbreviations."""
    words = written_words(without_tags(text)) if english else without_tags(text).split()
    capitals_tell = len(words) == 1 or not text.isupper()
    terms: list[Term] = []
    for word in words:
        for place, written in enumerate(units_of(word)):
            if slots := _slots(written, english, capitals_tell):
                terms.append(Term(written, slots, not place))
            elif terms:  # punctuation alone
                terms[-1] = terms[-1]._replace(written=terms[-1].written + " " * (not place) + written)
    return terms


def slots_beside(terms: Sequence[Term], others: Sequence[Term]) -> list[Slot]:
    """Where both texts write the same digits, no `Guess` may hide how they differ: "3/5/2020" is not "5/3/2020"."""
    written = {_digits(term.written) for term in others} - {""}
    slots: list[Slot] = []
    for term in terms:
        guesses = _guesses(term.written) if written and _digits(term.written) in written else None
        slots += [tuple(r for r in slot if r not in guesses) or slot for slot in term.slots] if guesses else term.slots
    return slots


def _digits(written: str) -> str:
    return "".join(sorted(filter(str.isdecimal, written)))


def _guesses(written: str) -> set[Reading]:
    ways = [way for ways in choices(written) for way in ways]
    return set(map(_reading, ways)) - {_reading(way) for way in ways if not isinstance(way, Guess)}


@lru_cache(maxsize=2**16)
def _slots(written: str, english: bool, capitals_tell: bool) -> tuple[Slot, ...]:
    if english and _INITIALS.fullmatch(written):
        letters = _reading(written)
        return (tuple(dict.fromkeys([letters, ("".join(letters),), *map(_reading, choices(written)[0])])),)
    slots: list[Slot] = []
    for ways in choices(written) if english else [[written]]:
        if len(ways) > 1:
            slots.append(tuple(dict.fromkeys(map(_reading, ways))))
        else:
            slots += _word_by_word(ways[0], written, capitals_tell)
    return tuple(slots)


def _word_by_word(part: str, written: str, capitals_tell: bool) -> Iterator[Slot]:
    """A word may be spelled letters only where its writing says so: "CMU", "vqdb", "p-i-tts", "bviq86"."""
    among_letters = part in written and _DIGIT_OR_LONE_LETTER.search(written)
    for word in bare_words(part):
        lower = lower_case(word)
        shows_letters = among_letters or (capitals_tell and word.isupper()) or _NO_VOWEL.fullmatch(word)
        is_spelled = shows_letters and len(word) > 1 and word.isalpha() and lower != word.upper()
        yield ((lower,), tuple(lower)) if is_spelled else ((lower,),)


def _reading(way: str) -> Reading:
    return tuple(bare_words(lower_case(way)))
