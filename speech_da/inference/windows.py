"""Speech of any length as overlapping windows, and the model's output for them joined up again."""

import math
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from speech_da.audio.pauses import part_of
from speech_da.decoding.letters import letters_of
from speech_da.manifest import Utterance
from speech_da.text import Vocabulary

_PART_SECONDS = 8  # the least that is decoded at once, since a language model and hot words need context


class Size(NamedTuple):
    """In seconds. `context` is heard on either side of what is kept, since a model is poor near a cut."""

    kept: float
    context: float


LONG, SHORT = Size(16, 2), Size(2, 1)


class Window(NamedTuple):
    """`kept` picks from the frames of `clip`. The kept frames of a stretch's windows follow each other exactly."""

    clip: Utterance
    kept: slice

    @property
    def is_last(self) -> bool:
        return self.kept.stop is None


def windows_of(stretch: Utterance, frame_seconds: float, size: Size = LONG) -> Iterator[Window]:
    """Each starts a whole number of frames into the stretch."""
    count = max(1, math.ceil((stretch.duration - 2 * size.context) / size.kept))
    step, context = math.ceil(stretch.duration / count / frame_seconds), round(size.context / frame_seconds)
    count = math.ceil(stretch.duration / frame_seconds / step - 0.25)  # whole frames add up, over hours
    for number in range(count):
        first, before = number * step, context if number else 0
        is_last = number + 1 == count
        end = stretch.duration if is_last else min(stretch.duration, (first + step + context) * frame_seconds)
        clip = part_of(stretch, (first - before) * frame_seconds, end)
        yield Window(clip, slice(before, None if is_last else before + step))


def joined(
    outputs: Iterable[tuple[Window, Tensor]], vocabulary: Vocabulary, frame_seconds: float
) -> Iterator[tuple[float, Tensor]]:
    """From each window's `[T, classes]` to parts that end between words, each with its start in the file."""
    frames, fresh = torch.empty(0, len(vocabulary)), 0
    for window, log_probs in outputs:
        start = window.clip.offset + (window.kept.start - len(frames)) * frame_seconds
        frames = torch.cat([frames, log_probs[window.kept]])
        if window.is_last or (len(frames) - fresh) * frame_seconds >= _PART_SECONDS:
            cut = len(frames) if window.is_last else fresh + _longest_pause(frames[fresh:], vocabulary)
            yield start, frames[:cut]
            frames, fresh = frames[cut:], len(frames) - cut


def _longest_pause(log_probs: Tensor, vocabulary: Vocabulary) -> int:
    """Where to cut the longest gap between words, or the end if there is no such gap.

    That is after a space, or before a piece that opens a word, so that a mark stays with the word before it.
    """
    path, letters = log_probs.argmax(dim=1).tolist(), letters_of(vocabulary).of
    cuts, quiet_since, opening = [], 0, None
    for frame, (previous, symbol) in enumerate(pairwise([*path[:1], *path])):
        text, is_spoken = vocabulary.spellings[symbol], bool(letters[symbol].strip())
        if text.isspace():
            opening = frame + 1
        elif text[:1].isspace() and symbol != previous:
            opening = frame
        if is_spoken:
            if opening is not None:
                cuts.append((frame - quiet_since, opening))
            quiet_since, opening = frame + 1, None
    if opening is not None:
        cuts.append((len(path) - quiet_since, opening))
    return max(cuts, default=(0, len(path)))[1]
