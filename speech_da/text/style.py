"""Puts a person's transcript into a model's own capitals, punctuation and digits, so that training keeps them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

from rapidfuzz.distance import Indel

from speech_da.text.digits import in_digits, is_torn
from speech_da.text.matching import closest_readings
from speech_da.text.normalising import bare_words, lower_case
from speech_da.text.scripts import is_unspaced, may_be_english
from speech_da.text.spelling import is_abbreviation
from speech_da.text.terms import Reading, Term, terms_of

_MARKS = re.compile(r"""([(¿¡«“„「『"]*)(.*?)([\s.,;:!?…)»”」』"\u2013\u2014。、\uff0c\uff01\uff1f।؟،-]*)""", re.DOTALL)
_SENTENCE_END = re.compile("[.!?…。\uff01\uff1f।؟]")
_I = re.compile(r"i('(m|d|ll|ve))?")
_DAY_OR_MONTH = re.compile(
    "(mon|tues|wednes|thurs|fri|satur|sun)days?|(jan|febr)uary|april|june|july|october|(sept|nov|dec)ember"
)
_SAME_NAME = 0.7  # "Smyth" for "smith", but not "Jabs" for "just"


@dataclass(frozen=True)
class _Piece:
    """A word or number between its marks. An abbreviation's full stop is part of it."""

    text: str
    before: str = ""
    after: str = ""
    opens: bool = False  # whether a sentence starts here
    follows_space: bool = False  # which only a script without spaces has to be told
    follows_hyphen: bool = False

    @property
    def is_name(self) -> bool:
        """Whether it has a capital that its place in the sentence does not explain."""
        return any(map(str.isupper, self.text[1:] if self.opens else self.text))


def restyled(label: str, heard: str, digits: bool = True) -> str:
    """The words of `label`, written as the model that wrote `heard` for the same clip would write them.

    Where the two agree when read aloud, the model's writing stands. Elsewhere the label's words go in, between the
    model's marks. So do all numbers of a clip in which the model tore one. For a model that writes `digits`, the
    numbers of every label then take that form.
    """
    label = lower_case(label) if label.isupper() else label
    english = may_be_english(f"{label} {heard}")
    said, written = terms_of(label, english), terms_of(heard, english)
    said_readings, heard_readings = closest_readings(said, written)
    pieces = _pieces(written)
    words, hyphens = _label_words(said, said_readings), _hyphens(said, said_readings)
    if heard.islower() and not any(piece.after for piece in pieces):  # a model without capitals
        words, hyphens = [word.lower() for word in words], [False] * len(words)
    elif english:
        words = [word.capitalize() if _has_a_capital(words, n) else word for n, word in enumerate(words)]
    typed = [_Piece(word, follows_hyphen=hyphen) for word, hyphen in zip(words, hyphens, strict=True)]

    result: list[_Piece] = []
    next_word = next_piece = 0
    torn = is_torn(heard)
    for place, start, end in _agreed(said_readings, heard_readings):
        piece = pieces[place]
        if torn and any(map(str.isdigit, piece.text)):
            continue
        _mend(result, typed[next_word:start], pieces[next_piece:place])
        if piece.opens and not piece.is_name and words[start].islower():  # it may no longer open the sentence
            piece = piece if _is_opening(result) else replace(piece, text=piece.text.lower())
        if not english and words[start].istitle() and piece.text.islower():  # as German's nouns must be
            piece = replace(piece, text=piece.text.capitalize())
        result.append(replace(piece, follows_hyphen=hyphens[start] and start > next_word))
        next_word, next_piece = end, place + 1
    if result and words[next_word:] and not pieces[next_piece:]:  # the closing mark moves to the new end
        pieces.append(_Piece("", after=result[-1].after))
        text = result[-1].text
        result[-1] = replace(result[-1], text=text + "." * is_abbreviation(text), after="")
    _mend(result, typed[next_word:], pieces[next_piece:])
    text = _joined(result, capitals=not heard.lstrip()[:1].islower())
    return in_digits(text) if digits and english else text


def _has_a_capital(words: Sequence[str], place: int) -> bool:
    """Days, months and "I" always do, but not an i among spelled letters."""
    letters = [word for word in words[max(0, place - 1) : place + 2] if len(word) == 1 and word not in "ai"]
    word = words[place]
    return bool(_I.fullmatch(word) or _DAY_OR_MONTH.fullmatch(word)) and not (letters and word == "i")


def _key(piece: _Piece) -> str:
    return " ".join(bare_words(lower_case(piece.text)))


def _pieces(terms: Sequence[Term]) -> list[_Piece]:
    pieces: list[_Piece] = []
    for place, term in enumerate(terms, start=1):
        before, text, after = _split(term.written)
        if after.startswith(".") and place < len(terms) and is_abbreviation(text):
            text, after = f"{text}.", after[1:]
        pieces.append(_Piece(text, before, after, _is_opening(pieces), term.follows_space))
    return pieces


def _split(written: str) -> tuple[str, ...]:
    parts = _MARKS.fullmatch(written)
    assert parts
    return parts.groups()


def _is_opening(before: Sequence[_Piece]) -> bool:
    return not before or bool(_SENTENCE_END.search(before[-1].after))


def _label_words(terms: Sequence[Term], readings: Sequence[Reading]) -> list[str]:
    """As spoken, in lower case but for names. A label with a capital on every word shows no names."""
    pieces = _pieces(terms)
    shows_names = len(pieces) <= 3 or not " ".join(piece.text for piece in pieces).istitle()
    words = []
    for piece, reading in zip(pieces, readings, strict=True):
        names = {lower_case(word): word for word in bare_words(piece.text)} if shows_names and piece.is_name else {}
        words += [names.get(word, word) for word in reading]
    return words


def _hyphens(terms: Sequence[Term], readings: Sequence[Reading]) -> list[bool]:
    """For each spoken word, whether a hyphen joins it to the one before, as in "x-ray"."""
    hyphens = []
    for piece, reading in zip(_pieces(terms), readings, strict=True):
        is_compound = lower_case(piece.text).split("-") == list(reading) and max(map(len, reading)) > 1
        hyphens += [is_compound and place > 0 for place in range(len(reading))]
    return hyphens


def _agreed(said: Sequence[Reading], heard: Sequence[Reading]) -> Iterator[tuple[int, int, int]]:
    """Each heard term that is wholly right: its place, and the start and end of its words in the label."""
    runs = Indel.editops(*([word for reading in side for word in reading] for side in (heard, said)))
    in_label = {run.a + n: run.b + n for run in runs.as_matching_blocks() for n in range(run.size)}
    for place, end in enumerate(accumulate(map(len, heard))):
        found = [in_label.get(n, -1) for n in range(end - len(heard[place]), end)]
        if found and found[0] >= 0 and found == list(range(found[0], found[0] + len(found))):
            yield place, found[0], found[-1] + 1


def _mend(result: list[_Piece], words: Sequence[_Piece], wrong: Sequence[_Piece]) -> None:
    """Adds `words` in place of the `wrong` pieces, whose marks go to the same places."""
    start = len(result)
    result += words
    for n, piece in enumerate(wrong):
        first, last = start + n * len(words) // len(wrong), start + (n + 1) * len(words) // len(wrong) - 1
        if words:
            text = result[first].text
            is_same = Indel.normalized_similarity(_key(piece).partition(" ")[0], text) >= _SAME_NAME
            if piece.is_name and piece.text[0].isupper() and text.islower() and (is_same or piece.before):
                text = text.capitalize()
            result[first] = replace(result[first], text=text, before=piece.before or result[first].before)
        if piece.after and last >= 0 and (not result[last].after or _SENTENCE_END.search(piece.after)):
            result[last] = replace(result[last], after=piece.after)


def _joined(pieces: Sequence[_Piece], capitals: bool) -> str:
    """With `capitals`, each sentence opens with one, unless the model itself opened it without."""
    written = ""
    for place, piece in enumerate(pieces):
        text = piece.text
        if capitals and not piece.opens and text.islower() and _is_opening(pieces[max(0, place - 1) : place]):
            text = text[0].upper() + text[1:]
        if text.endswith(".") and piece.after.startswith("."):
            text = text[:-1]
        touches = place and not piece.follows_space and is_unspaced(pieces[place - 1].text + text)
        is_joined = piece.follows_hyphen and not (piece.before or pieces[place - 1].after.strip("-"))
        written = f"{written.removesuffix('-')}-" if is_joined else written + " " * (not touches)
        written += piece.before + text + piece.after
    return written.lstrip()
