"""How much a language model should count, by how unsure the acoustic model is of its letters."""

from collections.abc import Iterable

import numpy as np

from speech_da.decoding.beam_search import Shortlist, Weights, writes_pieces
from speech_da.decoding.letters import letters_of
from speech_da.text import Vocabulary

LIGHT, HEAVY = 0.0, 1.0
# The light weights and the heavy ones, and the doubts at which each is right.
_PIECES = (Weights(0.25, 0.75, 1.0), Weights(0.65, 1.25, 0.5)), (0.02, 0.06)
_LETTERS = (Weights(0.6, 0.75, 0.75), Weights(1.2, 0.5, 1.0)), (0.04, 0.055)


def weights_at(strength: float, vocabulary: Vocabulary, trust: float = 1.0) -> Weights:
    """From `LIGHT` to `HEAVY` or beyond. `trust` lowers them all, for a language model that knows few words."""
    ends, _ = _PIECES if writes_pieces(vocabulary) else _LETTERS
    return Weights(
        *(round(trust * (light + strength * (heavy - light)), 2) for light, heavy in zip(*ends, strict=True))
    )


def strength_for(outputs: Iterable[Shortlist], vocabulary: Vocabulary) -> float:
    _, doubts = _PIECES if writes_pieces(vocabulary) else _LETTERS
    return float(np.interp(doubt_of_letters(outputs, vocabulary), doubts, (LIGHT, HEAVY)))


def doubt_of_letters(outputs: Iterable[Shortlist], vocabulary: Vocabulary) -> float:
    """On frames that write letters, the mean probability of other letters.

    That is the doubt that a language model settles. Doubt of a capital, a comma or whether to write "um" is not.
    """
    letters = np.unique([text.strip() for text in letters_of(vocabulary).of], return_inverse=True)[1]
    silent = letters[vocabulary.blank]
    doubts = []
    for symbols, log_probs in outputs:
        written = letters[symbols]  # [T, K]
        best = np.take_along_axis(written, log_probs.argmax(axis=1, keepdims=True), axis=1)
        others = np.nansum(np.exp(log_probs) * ((written != best) & (written != silent)), axis=1)
        doubts += others[best[:, 0] != silent].tolist()
    return float(np.mean(doubts)) if doubts else 0.0
