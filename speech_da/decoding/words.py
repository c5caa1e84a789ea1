"""From a model's log probabilities to timed words."""

from torch import Tensor

from speech_da.decoding.beam_search import BeamSearch
from speech_da.decoding.paths import steps_of, words_of
from speech_da.text import Vocabulary
from speech_da.text.transcript import Word


def timed_words(
    log_probs: Tensor, vocabulary: Vocabulary, search: BeamSearch | None, start: float, frame_seconds: float
) -> list[Word]:
    """From `[T, classes]`, by the search or else greedily."""
    if search:
        return search.words(log_probs.numpy(), start, frame_seconds)
    best, path = log_probs.max(dim=1)
    return list(words_of(steps_of(path.tolist(), best.tolist(), vocabulary), start, frame_seconds))
