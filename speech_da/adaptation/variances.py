"""Chooses how far each level of pooled adapters may stray, on clips that were not trained on.

Adapters are stored in standard deviations of their prior, so another variance can be tried without training again.
"""

import logging
from collections.abc import Callable, Sequence

from torch import nn

from speech_da.inference import Recognizer
from speech_da.manifest import Utterance
from speech_da.models.partial_pooling import PartiallyPooled
from speech_da.text.scoring import error_rates

log = logging.getLogger(__name__)

_FACTORS = (0.25, 2.0)  # on a level's variance
_MOST_MOVES = 3  # of each level


def choose_variances(model: Recognizer, start: Sequence[float], dev: Sequence[Utterance]) -> list[float]:
    """The model is left with those that were chosen."""

    def cost(variances: Sequence[float]) -> float:
        use_variances(model.encoder, variances)
        return error_rates(model.score(dev))["cer"]

    log.info("Choosing the variances on %d held-out clips.", len(dev))
    use_variances(model.encoder, chosen := walk_downhill(cost, start))
    return chosen


def use_variances(encoder: nn.Module, variances: Sequence[float]) -> None:
    for part in encoder.modules():
        if isinstance(part, PartiallyPooled):
            part.set_variances(variances)


def walk_downhill(cost: Callable[[Sequence[float]], float], start: Sequence[float]) -> list[float]:
    """Moves one level at a time, from the deepest, for as long as the cost falls."""
    best, lowest = list(start), cost(start)
    for level in reversed(range(len(best))):
        for factor in _FACTORS:
            for _ in range(_MOST_MOVES):
                moved = [*best[:level], factor * best[level], *best[level + 1 :]]
                if (there := cost(moved)) >= lowest:
                    break
                best, lowest = moved, there
            if best[level] != start[level]:
                break
    return best
