"""Timed words."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

UNSURE = 0.6  # the confidence under which a word is marked as doubtful


@dataclass(frozen=True, slots=True)
class Word:
    """Times are seconds from the file's start. `channel` is None where all channels were mixed."""

    text: str
    start: float
    end: float
    confidence: float
    channel: int | None = None
    speaker: str | None = None


def shifted(words: Sequence[Word], seconds: float) -> list[Word]:
    return [replace(word, start=round(word.start + seconds, 3), end=round(word.end + seconds, 3)) for word in words]


def text_of(words: Iterable[Word]) -> str:
    return " ".join(word.text for word in words)
