"""From a model's log probabilities to timed words."""

from difflib import SequenceMatcher

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from speech_da.decoding.beam_search import BeamSearch, Shortlist
from speech_da.decoding.english import english
from speech_da.decoding.paths import steps_of, words_of
from speech_da.text import Vocabulary
from speech_da.text.digits import is_torn
from speech_da.text.punctuation import tidied
from speech_da.text.scripts import may_be_english
from speech_da.text.transcript import Word, text_of

_WEIGHT = 0.25  # any more, and it drops the letters of a code beside the number
_SURE = 0.9  # a model that is surer of a word such as "10hrs" means it


def timed_words(
    log_probs: Tensor, vocabulary: Vocabulary, search: BeamSearch | None, start: float, frame_seconds: float
) -> list[Word]:
    """From `[T, classes]`, by the search or else greedily."""
    if search:
        words = search.words(log_probs.numpy(), start, frame_seconds)
    else:
        best, path = log_probs.max(dim=1)
        words = list(words_of(steps_of(path.tolist(), best.tolist(), vocabulary), start, frame_seconds))
    if not (search and search.language_model):
        words = mended(words, log_probs.numpy(), vocabulary, start, frame_seconds)
    return tidied(words)


def mended(
    words: list[Word],
    log_probs: NDArray[np.float32] | Shortlist,
    vocabulary: Vocabulary,
    start: float,
    frame_seconds: float,
) -> list[Word]:
    """Each frame's likeliest symbol may come from another spelling: "70s" and "seventies" make "70vents".

    A language model holds to one spelling, so its words are taken there, and only there.
    """
    if not (any(map(_is_torn, words)) and may_be_english(text_of(words))):
        return words
    searched = BeamSearch(vocabulary, english(), _WEIGHT, word_bonus=0, blank_penalty=0).words(
        log_probs, start, frame_seconds
    )
    matcher = SequenceMatcher(None, words, searched, autojunk=False)
    whole = []
    for _, first, last, other_first, other_last in matcher.get_opcodes():
        own, other = words[first:last], searched[other_first:other_last]
        whole += other if other and any(map(_is_torn, own)) else own
    return whole


def _is_torn(word: Word) -> bool:
    return word.confidence < _SURE and is_torn(word.text)
