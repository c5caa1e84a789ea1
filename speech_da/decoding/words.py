"""From a model's log probabilities to timed words."""

from collections.abc import Callable, Iterator
from itertools import groupby

import numpy as np
import torch
import torchaudio
from numpy.typing import NDArray
from torch import Tensor

from speech_da.data.dataset import frames_needed
from speech_da.text import Vocabulary
from speech_da.text.transcript import Word

Search = Callable[[NDArray[np.float32]], str]  # from `[T, classes]` log probabilities to text


def best_path(log_probs: Tensor, vocabulary: Vocabulary, search: Search | None) -> list[int]:
    """`[T, classes]` to a symbol for each frame: the likeliest, or the likeliest that spell the search's text."""
    if search:
        labels = vocabulary.encode(search(log_probs.numpy()))
        if not labels:
            return [vocabulary.blank] * len(log_probs)
        if frames_needed(labels) <= len(log_probs):
            path, _ = torchaudio.functional.forced_align(
                log_probs[None], torch.tensor([labels]), blank=vocabulary.blank
            )
            return path[0].tolist()
    return log_probs.argmax(dim=1).tolist()


def timed_words(
    log_probs: Tensor, vocabulary: Vocabulary, search: Search | None, start: float, frame_seconds: float
) -> Iterator[Word]:
    """A word runs from its first letter's frame to its last's. Its confidence is that of its least sure frame."""
    path = best_path(log_probs, vocabulary, search)
    sureness = log_probs[range(len(path)), path].exp()
    spelled = [frame for frame, symbol in enumerate(path) if symbol != vocabulary.blank]
    for is_space, run in groupby(spelled, key=lambda frame: vocabulary.symbols[path[frame]] == " "):
        frames = list(run)
        first, end = frames[0], frames[-1] + 1
        if not is_space and (text := vocabulary.decode(symbol for symbol, _ in groupby(path[first:end]))):
            times = (round(start + frame * frame_seconds, 3) for frame in (first, end))
            yield Word(text, next(times), next(times), round(float(sureness[first:end].min()), 3))
