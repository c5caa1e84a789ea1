"""A path through a model's output, a step for each frame, and the timed words that it spells."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from speech_da.decoding.letters import letters_of
from speech_da.text import Vocabulary, normalise
from speech_da.text.transcript import Word


class Step(NamedTuple):
    """`text` is what the frame adds: nothing for a blank or a repeat. A blank, a space or a mark is not `spoken`."""

    text: str
    log_prob: float
    spoken: bool


def steps_of(symbols: Sequence[int], log_probs: Sequence[float], vocabulary: Vocabulary) -> list[Step]:
    """From each frame's symbol and its log probability."""
    letters, steps = letters_of(vocabulary).of, []
    for (previous, symbol), log_prob in zip(pairwise([vocabulary.blank, *symbols]), log_probs, strict=True):
        text = "" if symbol == vocabulary.blank else vocabulary.spellings[symbol] or vocabulary.symbols[symbol]
        steps.append(Step("" if symbol == previous else text, log_prob, bool((letters[symbol] or text).strip())))
    return steps


def word_starts(steps: Sequence[Step]) -> list[int]:
    """Where to cut so that each part holds a word. A mark that stands alone goes with the word before it."""
    starts, opened, after_space = list[int](), 0, True
    for frame, step in enumerate(steps):
        if step.text:
            if after_space or step.text[0].isspace():
                opened = frame
            after_space = step.text[-1].isspace()
            if step.spoken and opened not in starts[-1:]:
                starts.append(opened)
    return [0, *starts[1:]]


def words_of(steps: Sequence[Step], start: float, frame_seconds: float, first_frame: int = 0) -> Iterator[Word]:
    """A word runs from its first letter's frame to its last's. Its confidence is that of its least sure frame.

    Marks count for neither, since a model may write a full stop long after the word.
    """
    for begin, end in pairwise([*word_starts(steps), len(steps)]):
        written = "".join(step.text for step in steps[begin:end])
        frames = [frame for frame in range(begin, end) if steps[frame].spoken]
        frames = frames or [frame for frame in range(begin, end) if steps[frame].text]
        for text in _split(written.encode(errors="surrogateescape").decode(errors="replace")):
            first, after = frames[0], frames[-1] + 1
            times = (round(start + (first_frame + frame) * frame_seconds, 3) for frame in (first, after))
            confidence = math.exp(min(step.log_prob for step in steps[first:after]))
            yield Word(text, next(times), next(times), round(confidence, 3))


def _split(text: str) -> list[str]:
    """One symbol may hold several words."""
    words: list[str] = []
    for part in text.split():
        if words and not (normalise(part) and normalise(words[-1])):
            words[-1] += f" {part}"
        else:
            words.append(part)
    return words
