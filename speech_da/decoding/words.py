"""From a model's log probabilities to timed words."""

from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np
import torch
import torchaudio
from numpy.typing import NDArray
from torch import Tensor

from speech_da.decoding.beam_search import BeamSearch
from speech_da.decoding.paths import steps_of, words_of
from speech_da.text import Vocabulary
from speech_da.text.transcript import Word

Search = Callable[[NDArray[np.float32]], str]  # from `[T, classes]` log probabilities to text


def best_path(log_probs: Tensor, vocabulary: Vocabulary, search: Search | None) -> list[int]:
    """`[T, classes]` to a symbol for each frame: the likeliest, or the likeliest that spell the search's text."""
    if search:
        labels = vocabulary.encode(search(log_probs.numpy()))
        if not labels:
            return [vocabulary.blank] * len(log_probs)
        if len(labels) + sum(one == other for one, other in pairwise(labels)) <= len(log_probs):
            path, _ = torchaudio.functional.forced_align(
                log_probs[None], torch.tensor([labels]), blank=vocabulary.blank
            )
            return path[0].tolist()
    return log_probs.argmax(dim=1).tolist()


def timed_words(
    log_probs: Tensor, vocabulary: Vocabulary, search: Search | None, start: float, frame_seconds: float
) -> Iterator[Word]:
    """The beam search knows its own path. The text of any other search is aligned with the audio."""
    if isinstance(search, BeamSearch):
        return iter(search.words(log_probs.numpy(), start, frame_seconds))
    path = best_path(log_probs, vocabulary, search)
    return words_of(steps_of(path, log_probs[range(len(path)), path].tolist(), vocabulary), start, frame_seconds)
