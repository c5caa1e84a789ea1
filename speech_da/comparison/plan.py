"""The cells of a comparison. A cell is one method and seed, trained on one source for its targets."""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

from speech_da.config import Recipe
from speech_da.config.fields import POOLING_METHODS
from speech_da.config.schema import flatten
from speech_da.config.sections import Compare
from speech_da.errors import InputError
from speech_da.training.folder import INCIDENTAL

LAMBDA = "objectives.reconstruction.weight"
MU = "objectives.adversarial.weight"
_SELF_TRAINING = "objectives.self_training.weight"
_WEIGHTS = {"dann": {MU}, "dauto": {LAMBDA, MU}, "self-training": {_SELF_TRAINING}}
_MAX_CELLS = 20_000


@dataclass(frozen=True)
class Cell:
    """`name` ends in a digest of the settings and the data, so that a changed run never passes for a finished one."""

    name: str
    method: str
    recipe: Recipe

    def identity(self, target: str) -> dict[str, Any]:
        """The start of its rows in the results."""
        recipe = self.recipe
        return {
            "source": "+".join(recipe.data.source),
            "target": target,
            "method": self.method,
            "seed": recipe.seed,
            "label_fraction": recipe.examples.label_fraction,
            **({"minutes": recipe.pooling.minutes} if recipe.pools else {}),
        }


def plan_cells(recipe: Recipe, digests: Mapping[str, str]) -> list[Cell]:
    """By seed, so that a comparison that is cut short has whole seeds. `digests` stands for each domain's data."""
    axes, data = recipe.compare, recipe.data
    fractions = dict.fromkeys(axes.label_fractions or [recipe.examples.label_fraction])
    seeds = range(recipe.seed, recipe.seed + axes.seeds)
    if pooling := [method for method in axes.methods if method in POOLING_METHODS]:
        raise InputError(f"compare.methods has {pooling[0]}, which needs a recipe under pooling/. Name one of those.")
    require_few_cells(axes.seeds * len(fractions) * len(data.source) * len(data.target) * len(axes.methods))
    cells = []
    for seed, fraction, source, method in product(seeds, fractions, data.source, dict.fromkeys(axes.methods)):
        for targets in _target_groups(recipe, source, method):
            changes = {
                "seed": seed,
                "examples.label_fraction": fraction,
                "data.source": [source],
                "data.target": targets,
            }
            own = _with_method(recipe, method, changes)
            words = [source, "to", *targets[:4], method, f"seed{seed}", *([f"{fraction:g}"] if fraction < 1 else [])]
            readable = "-".join(re.sub(r"[^a-zA-Z0-9.+-]", "_", word)[:24] for word in words).lstrip(".-")
            cells.append(
                Cell(f"{readable}-{cell_digest(own, [digests[name] for name in (source, *targets)])}", method, own)
            )
    return cells


def require_few_cells(count: int) -> None:
    if count > _MAX_CELLS:
        raise InputError(f"That is over the limit of {_MAX_CELLS:,} cells. Name fewer domains, methods or seeds.")


def _target_groups(recipe: Recipe, source: str, method: str) -> list[list[str]]:
    """A source-only model serves all its targets, unless being its own target costs it some transcripts."""
    targets = recipe.data.target
    if method != "no-adapt":
        return [[target] for target in targets]
    apart = [source] if source in targets and recipe.task == "speech" and recipe.data.untranscribed_speakers else []
    return [group for group in ([target for target in targets if target not in apart], apart) if group]


def _with_method(recipe: Recipe, method: str, changes: Mapping[str, Any]) -> Recipe:
    """An objective that the method uses keeps the recipe's weight, or gets 1 if that is 0. The others are off."""
    parts = method.split("+")
    used, given = set().union(*(_WEIGHTS.get(part, ()) for part in parts)), recipe.flat()
    searches = recipe.compare.search != "none" and used & {LAMBDA, MU}
    search = recipe.compare.model_dump(include={"search", "lambdas", "mus", "trials"} if searches else set())
    try:
        return recipe.replace(
            {
                **changes,
                **{key: (given[key] or 1.0) * (key in used) for key in (LAMBDA, MU, _SELF_TRAINING)},
                **flatten(Compare(**search).model_dump(), "compare."),
                "classifier.network": parts[0] if parts[0] in ("ladder", "msda") else "mlp",
                "selection.rule": "last",  # the cell applies its own two rules
                "selection.patience": None,
            }
        )
    except InputError as error:
        raise InputError(f"compare.methods has {method}, which cannot run here: {error}") from None


def cell_digest(recipe: Recipe, data: list[str]) -> str:
    # Without defaults, so that a key added in a later release does not orphan finished cells.
    settings = flatten(recipe.model_dump(mode="json", exclude_defaults=True))
    settings = {key: value for key, value in settings.items() if not key.startswith(INCIDENTAL)}
    return hashlib.sha256(json.dumps([settings, data], sort_keys=True).encode()).hexdigest()[:8]
