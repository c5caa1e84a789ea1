"""The beam search with the language model that a user names, and the tuning of its weights."""

import logging
import os
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from speech_da.decoding.arpa_model import ArpaModel
from speech_da.decoding.beam_search import BeamSearch, Shortlist, Weights, default_weights, writes_pieces
from speech_da.decoding.english import english
from speech_da.decoding.language import coverage
from speech_da.decoding.lm_names import ENGLISH, lm_named
from speech_da.decoding.strength import HEAVY, LIGHT, weights_at
from speech_da.text import Vocabulary
from speech_da.text.scoring import score_transcript

log = logging.getLogger(__name__)

_FOR_LETTERS = Weights(1.5, 1.5, 0.0)
_TUNING_WEIGHTS = (0.1, 0.25, 0.5, 1.0, 2.0)
_TUNING_STEPS = ((0.4, 2.0), (0.2, 1.0))  # of the weight and the word bonus


class LMSearch(BeamSearch):
    """A model too small to cover ordinary speech gets a lower weight and word bonus by default."""

    def __init__(
        self,
        vocabulary: Vocabulary,
        path: str | os.PathLike[str],
        weight: float | None = None,
        word_bonus: float | None = None,
        **settings: Any,
    ) -> None:
        model, usual = ArpaModel(Path(path), vocabulary), default_weights(vocabulary, _FOR_LETTERS)
        trust = coverage(model)
        if weight is None and trust < 1:
            log.info(
                "%s knows only %d words, so it gets a low weight. For a list of names, use --hot-words instead.",
                path,
                model.word_count,
            )
        weight = round(trust * usual.weight, 2) if weight is None else weight
        word_bonus = round(trust * usual.word_bonus, 2) if word_bonus is None else word_bonus
        super().__init__(vocabulary, model, weight, word_bonus, **{"blank_penalty": 0.0, **settings})


def search_with(
    lm: str | os.PathLike[str],
    vocabulary: Vocabulary,
    weight: float | None = None,
    word_bonus: float | None = None,
    **settings: Any,
) -> BeamSearch:
    """With an ARPA file or "english". A model that writes word pieces is seldom unsure, and gets the latter lightly."""
    if lm_named(lm) != ENGLISH:
        return LMSearch(vocabulary, lm, weight, word_bonus, **settings)
    usual = weights_at(LIGHT if writes_pieces(vocabulary) else HEAVY, vocabulary)
    return BeamSearch(vocabulary, english(), **(usual._asdict() | settings)).with_weights(weight, word_bonus)


def tuned(
    search: BeamSearch, outputs: Sequence[Sequence[NDArray[np.float32] | Shortlist]], references: Sequence[str]
) -> BeamSearch:
    """A search with the weight and word bonus that make the fewest word errors. Each row's output is in parts.

    It tries a few weights, then walks downhill from the best. On a tie, the present pair stays.
    """
    word_errors = cache(lambda reference, text: score_transcript(reference, text, 0).word_errors)
    errors: dict[tuple[float, float], int] = {}

    def best_after(pairs: Iterable[tuple[float, float]]) -> tuple[float, float]:
        for pair in pairs:
            if pair[0] >= 0 and pair not in errors:
                texts = (" ".join(map(search.with_weights(*pair), parts)) for parts in outputs)
                errors[pair] = sum(map(word_errors, references, texts))
        return min(errors, key=errors.__getitem__)

    best = best_after((weight, search.word_bonus) for weight in (search.weight, *_TUNING_WEIGHTS))
    for weight_step, bonus_step in _TUNING_STEPS:
        centre = None
        while best != centre:
            centre = best
            best = best_after(
                (round(centre[0] + up * weight_step, 6), round(centre[1] + right * bonus_step, 6))
                for up, right in ((1, 0), (-1, 0), (0, 1), (0, -1))
            )
    return search.with_weights(*best)
