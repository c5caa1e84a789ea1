"""Mends the marks of a CTC model, which writes each without knowing the others: "tightness.,", "Uh,one."."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, pairwise

from speech_da.text.spelling import is_abbreviation
from speech_da.text.transcript import Word

_MARKS = ".,?!;:"
_SEVERAL = re.compile(rf"(?<![{_MARKS}])[{_MARKS}]{{2,}}$")
_RUN_ON = re.compile(rf"(?<=[A-Za-zà-ÿ][a-zà-ÿ])([{_MARKS}]*[,?!;][{_MARKS}]*(?=[A-Za-zà-ÿ])|\.+(?=[A-Z][a-z']|I$))")
_ADDRESS = re.compile(r"[/@=]")


def tidied(words: Sequence[Word]) -> list[Word]:
    """The letters stay as they are. A mark that stands alone joins the word before it, or goes if there is none."""
    apart: list[Word] = []
    for word in chain(*map(_parts, words)):
        if word.text.strip(_MARKS + "'"):
            apart.append(word)
        elif apart:
            apart[-1] = replace(apart[-1], text=apart[-1].text + word.text.replace("'", ""))
    following = [*(word.text for word in apart[1:]), ""]
    return [
        replace(word, text=_with_one_mark(word.text, next_text)) if _SEVERAL.search(word.text) else word
        for word, next_text in zip(apart, following, strict=False)
    ]


def _parts(word: Word) -> Iterator[Word]:
    """Words that ran together share the time by their letters."""
    if _ADDRESS.search(word.text) or not (cuts := [found.end() for found in _RUN_ON.finditer(word.text)]):
        yield word
        return
    step = (word.end - word.start) / len(word.text)
    for first, last in pairwise([0, *cuts, len(word.text)]):
        start, end = (round(word.start + step * place, 3) for place in (first, last))
        yield replace(word, text=word.text[first:last], start=start, end=end)


def _with_one_mark(text: str, following: str) -> str:
    word = text.rstrip(_MARKS)
    marks = text[len(word) :]
    if marks in ("...", "?!"):
        return text
    if marks[0] == "." and (is_abbreviation(word) or word.lower() == "etc"):  # the stop is its own
        return f"{word}.{marks.lstrip('.')[:1]}"
    return word + next(mark for mark in ("?!,;:." if following[:1].islower() else "?!.,;:") if mark in marks)
