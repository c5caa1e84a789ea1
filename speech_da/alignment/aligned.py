"""What aligning a transcript gives. Times are seconds from the file's start."""

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from speech_da.manifest import Utterance


class Cause(StrEnum):
    SKIPPED = "said but not typed"
    ADDED = "typed but not heard"
    REWORDED = "typed in other words"
    INAUDIBLE = "marked inaudible"
    NO_CLIP = "too short for a clip, or without a pause to cut in"


class SpokenWord(NamedTuple):
    """As it was typed."""

    text: str
    start: float
    end: float
    speaker: str | None


class LeftOut(NamedTuple):
    """What lies between two clips: a passage with a fault, and the words from it to the nearest pauses."""

    cause: Cause
    start: float
    end: float
    typed: str
    heard: str


@dataclass(frozen=True)
class Aligned:
    """`words` are all the typed words that were found in the audio, whether or not a clip holds them.

    `heard` is what the model wrote for each clip, if it listened.
    """

    clips: tuple[Utterance, ...]
    words: tuple[SpokenWord, ...]
    left_out: tuple[LeftOut, ...]
    words_typed: int
    words_used: int
    heard: tuple[str, ...] = ()
