"""Chooses how far each level of pooled adapters may stray, on clips that were not trained on.

Adapters are stored in standard deviations of their prior, so another variance can be tried without training again.
"""

import copy
import logging
import random
from collections.abc import Callable, Sequence

from torch import nn

from speech_da import checkpoint
from speech_da.adaptation.plan import Plan
from speech_da.manifest import take
from speech_da.models.build import Network
from speech_da.models.partial_pooling import PartiallyPooled
from speech_da.text.scoring import error_rates

log = logging.getLogger(__name__)

_FACTORS = (0.25, 2.0)  # on a level's variance
_MOST_MOVES = 3  # of each level


def choose_variances(plan: Plan, network: Network) -> None:
    """Rewrites the run's kept checkpoint, unless that has been done. `network` is left with its adapters."""
    path = plan.request.out / checkpoint.BEST
    stored = checkpoint.read_checkpoint(path)
    if not stored["global_step"] or checkpoint.about_in(stored).variances:
        return
    stored = copy.deepcopy(stored)  # Windows refuses to replace a file that is still mapped
    about, weights = checkpoint.about_in(stored), stored["state_dict"]
    assert about.accent_adapters
    model = nn.ModuleDict({"encoder": network.encoder})
    model.load_state_dict({name: weight for name, weight in weights.items() if ".accent_adapter." in name}, False)
    pooled = {name: part for name, part in model.named_modules() if isinstance(part, PartiallyPooled)}
    shuffled = random.Random(plan.recipe.seed).sample(plan.chosen.dev, len(plan.chosen.dev))
    dev = take(shuffled, 60 * plan.recipe.adapt.held_out_minutes)

    def errors(variances: Sequence[float]) -> float:
        for part in pooled.values():
            part.set_variances(variances)
        with plan.listening(network) as recognizer:
            return error_rates(recognizer.score(dev))["cer"]

    log.info("Choosing the variances on %d held-out clips.", len(dev))
    about.variances = about.accent_adapters["variances"] = walk_downhill(errors, about.accent_adapters["variances"])
    for name, part in pooled.items():
        part.set_variances(about.variances)
        weights[f"{name}.root"] = part.root.cpu()
    listed = ", ".join(f"{variance:.2g}" for variance in about.variances)
    about.selection = f"{about.selection} The same clips chose its variances, from the shared level down: {listed}."
    checkpoint.write_checkpoint(path, {**stored, checkpoint.KEY: about.data})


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
