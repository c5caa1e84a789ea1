"""Speech of any length as overlapping windows, and the model's output for them joined up again."""

import math
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

import torch
from torch import Tensor

from speech_da.audio.pauses import part_of
from speech_da.manifest import Utterance
from speech_da.text import Vocabulary

_KEPT_SECONDS = 16.0  # at most, of each window
_CONTEXT_SECONDS = 2.0  # heard on either side of that, since a model is poor near a cut


class Window(NamedTuple):
    """`kept` picks from the frames of `clip`. The kept frames of a stretch's windows follow each other exactly."""

    clip: Utterance
    kept: slice

    @property
    def is_last(self) -> bool:
        return self.kept.stop is None


def windows_of(stretch: Utterance, frame_seconds: float) -> Iterator[Window]:
    """Each starts a whole number of frames into the stretch."""
    count = max(1, math.ceil((stretch.duration - 2 * _CONTEXT_SECONDS) / _KEPT_SECONDS))
    step, context = math.ceil(stretch.duration / count / frame_seconds), round(_CONTEXT_SECONDS / frame_seconds)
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
    carried = torch.empty(0, len(vocabulary))
    for window, log_probs in outputs:
        start = window.clip.offset + (window.kept.start - len(carried)) * frame_seconds
        new = log_probs[window.kept]
        cut = len(carried) + (len(new) if window.is_last else _longest_pause(new, vocabulary))
        frames = torch.cat([carried, new])
        yield start, frames[:cut]
        carried = frames[cut:]


def _longest_pause(log_probs: Tensor, vocabulary: Vocabulary) -> int:
    """The frame after the space of the longest gap between words, or the end if there is no such gap."""
    symbols = [vocabulary.symbols[i] if i != vocabulary.blank else "" for i in log_probs.argmax(dim=1).tolist()]
    runs = (list(run) for is_gap, run in groupby(range(len(symbols)), key=lambda f: not symbols[f].strip()) if is_gap)
    gaps = [(len(run), frame + 1) for run in runs for frame in run if symbols[frame] == " "]
    return max(gaps, default=(0, len(symbols)))[1]
