"""Marks what a typist may leave out: fillers, repeats and cut-off starts. Each gains an empty reading.

Nothing is taken from a text, so such a word can still match the other text's, and no wrong word goes unseen.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from speech_da.text.normalising import bare_words, normalise
from speech_da.text.scripts import english_words
from speech_da.text.terms import Slot, Term

_LONGEST_PHRASE = 4
_MOST_REPEATS = 4  # more is a model caught in a loop
_FILLER = re.compile("u+h+m*|[eäöø]+h+m+|[äöø]+h+|euh+|h+m+|m+h+m+|m{3,}")
_ENGLISH_FILLER = re.compile("u+m+|e+r|e+r+m+|a+h+|eh+|mm")  # words elsewhere
_SAYS_NO = re.compile(r"\W*(?:n?uh-uh|mm-mm)\W*", re.IGNORECASE)
_CUT_OFF = re.compile(r".*\w[-\u2010-\u2014]+\W*")
_NUMBERS = frozenset(
    """zero oh nought one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen
    seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety hundred thousand million billion
    double triple null""".split()  # noqa: SIM905
)
# Typists choose between these by habit, whatever they heard.
_WRITTEN_OUT = {
    "alright": "all right",
    "anymore": "any more",
    "anytime": "any time",
    "awhile": "a while",
    "everyday": "every day",
    "sometime": "some time",
    "gonna": "going to",
    "gotta": "got to",
    "kinda": "kind of",
    "sorta": "sort of",
    "wanna": "want to",
}
_OKAY: Slot = (("okay",), ("o", "k"))


class _Word(NamedTuple):
    """A slot, and the number and the writing of its term."""

    slot: Slot
    term: int
    written: str

    @property
    def said(self) -> str:
        return " ".join(self.slot[0])

    @property
    def is_number(self) -> bool:
        return self.said in _NUMBERS or any(map(str.isdigit, self.written))

    @property
    def is_letters(self) -> bool:
        return all(len(word) == 1 for word in self.slot[0])


def has_english_words(text: str, share: float = 0.5) -> bool:
    """Whether over that share of its words are English. A filler tells nothing: "er" and "um" are German too."""
    words = [word for word in normalise(text).split() if word.isalpha()]
    words = [word for word in words if not (_FILLER.fullmatch(word) or _ENGLISH_FILLER.fullmatch(word))]
    return not words or sum(word in english_words() for word in words) > share * len(words)


def with_optional_disfluencies(terms: Sequence[Term], english: bool) -> list[Term]:
    """In other languages only the fillers are optional: "nous nous" is grammar, and "drei drei" a number."""
    words = [
        _Word(slot, number, term.written)
        for number, term in enumerate(terms)
        for given in term.slots
        for slot in (_written_out(given) if english else [given])
    ]
    capitals_tell = not "".join(term.written for term in terms).isupper()
    optional = {place for place in range(len(words)) if _is_filler(words, place, english, capitals_tell)}
    for find in (_cut_off_starts, _repeats) if english else ():
        places = [place for place in range(len(words)) if place not in optional]
        optional |= {places[found] for found in find([words[place] for place in places])}
    slots: list[list[Slot]] = [[] for _ in terms]
    for place, word in enumerate(words):
        slots[word.term].append(((), *filter(None, word.slot)) if place in optional else word.slot)
    return [term._replace(slots=tuple(own)) for term, own in zip(terms, slots, strict=True)]


def _written_out(slot: Slot) -> list[Slot]:
    if ("ok",) in slot or ("okay",) in slot:
        return [_OKAY]
    longer = _WRITTEN_OUT.get(" ".join(slot[0]))
    return [((word,),) for word in longer.split()] if longer else [slot]


def _is_filler(words: Sequence[_Word], place: int, english: bool, capitals_tell: bool) -> bool:
    word, before = words[place], words[place - 1] if place else None
    if word.said == "huh":
        return bool(before and before.said == "uh")
    if not (_FILLER.fullmatch(word.said) or (english and _ENGLISH_FILLER.fullmatch(word.said))):
        return False
    is_initials = capitals_tell and word.said.upper() in bare_words(word.written)  # "the ER"
    is_unit = word.said == "mm" and before and before.is_number
    return not (is_initials or is_unit or word.is_number or _SAYS_NO.fullmatch(word.written))


def _cut_off_starts(words: Sequence[_Word]) -> Iterator[int]:
    """As in "th- the", where the next word begins alike. "Pre- and post-" has none."""
    for place, (word, following) in enumerate(pairwise(words)):
        is_cut = word.term != following.term and _CUT_OFF.fullmatch(word.written)
        is_spelling = following.is_letters and following.said not in ("i", "a")
        if is_cut and following.said.startswith(word.said) and not (word.is_number or is_spelling):
            yield place


def _repeats(words: Sequence[_Word]) -> set[int]:
    """All but the last saying of a word or a short phrase. Single words go first, for "it is is it is"."""
    dictated, places = _dictated(words), list(range(len(words)))
    for size in range(1, _LONGEST_PHRASE + 1):
        said = [words[place].said for place in places]
        kept: list[int] = []
        at = 0
        while at < len(places):
            phrase, repeats = said[at : at + size], 0
            while said[(start := at + (repeats + 1) * size) : start + size] == phrase:
                repeats += 1
            if not repeats:
                kept.append(places[at])
                at += 1
                continue
            last = at + repeats * size
            if repeats > _MOST_REPEATS or dictated.intersection(places[at : last + size]):
                dictated.update(places[at : last + size])
                kept += places[at:last]
            at = last
        places = kept
    return set(range(len(words))).difference(places)


def _dictated(words: Sequence[_Word]) -> set[int]:
    """Numbers, letters and "uh-uh". "I" and "a" are words, unless they stand beside such or are the whole text."""
    dictated = {place for place, word in enumerate(words) if _SAYS_NO.fullmatch(word.written)}
    for is_short, run in groupby(range(len(words)), lambda place: words[place].is_number or words[place].is_letters):
        places = list(run)
        if is_short and (len(places) == len(words) or any(words[place].said not in ("i", "a") for place in places)):
            dictated.update(places)
    return dictated
