"""Partial pooling for speech: adapters for each accent on a frozen recogniser."""

import hashlib
import json
import logging
import random
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from speech_da import checkpoint
from speech_da.batch import Voice
from speech_da.config import Recipe, bundled_recipes, load_recipe
from speech_da.errors import InputError
from speech_da.hierarchy import Hierarchy, prior_of
from speech_da.manifest import Utterance, seconds, take
from speech_da.models.accent_adapters import domain_of
from speech_da.models.build import Network
from speech_da.models.finetuning import add_accent_adapters

log = logging.getLogger(__name__)


def prior_for(recipe: Recipe, rows: Sequence[Utterance]) -> tuple[Hierarchy, list[float]]:
    settings, crossed = recipe.pooling, recipe.pooling.structure == "crossed"

    def domains(speakers: bool) -> list[tuple[str, ...]]:
        return sorted({domain_of(Voice(u.accent, u.speaker), speakers) for u in rows if u.accent})

    variances = prior_of(domains(settings.speakers), settings.method, crossed, settings.variances)[1]
    return Hierarchy.of(domains(_by_speaker(recipe)), settings.method, crossed), variances


def add_pooling(network: Network, recipe: Recipe, rows: Sequence[Utterance]) -> None:
    """Freezes the network, and gives it adapters for the accents of `rows`, which it will be trained on."""
    if network.about.accent_adapters:
        raise InputError("This model has adapters for its accents already. Start from the model that it was made from.")
    hierarchy, variances = prior_for(recipe, rows)
    network.about.accent_adapters = {
        "hierarchy": asdict(hierarchy),
        "speakers": _by_speaker(recipe),
        "rank": recipe.adapt.adapter_rank,
        "variances": variances,
        "prior": recipe.pooling.prior,
    }
    network.about.training_labels = sum(len(u.text or "") for u in rows)
    for part in (network.encoder, network.head):
        part.requires_grad_(False)
    add_accent_adapters(network.encoder, **network.about.accent_adapters)


def some_minutes(accent: str, rows: Sequence[Utterance], minutes: float | None, seed: int) -> list[Utterance]:
    """Random clips. Those of fewer minutes are among those of more."""
    if minutes is None:
        return list(rows)
    if seconds(rows) < 60 * minutes:
        log.warning("%s has only %.1f transcribed minutes, not %g.", accent, seconds(rows) / 60, minutes)
    return take(random.Random(seed).sample(rows, len(rows)), 60 * minutes)


def start_recipe(recipe: Recipe) -> Recipe | None:
    """What trains the recogniser that gets the adapters, unless `pooling.start` names one that exists."""
    name = recipe.pooling.start
    if not name.lower().endswith((".yaml", ".yml")) and name.lower() not in bundled_recipes():
        return None
    hardware = {
        key: value for key, value in recipe.flat().items() if key in ("trainer.precision", "trainer.accelerator")
    }
    start = load_recipe(name).replace({**hardware, "data.score_split": "dev"})
    if start.task != "speech" or start.pools:
        raise InputError(
            f"pooling.start is {name}, which trains no plain recogniser. Name one such as accent/no-adapt."
        )
    return start if start.adapts else start.replace({"data.target": []})


def start_digest(recipe: Recipe) -> str:
    """Changes when the starting model does. A hub's model is known by its name."""
    name = recipe.pooling.start
    if start := start_recipe(recipe):
        return hashlib.sha256(json.dumps(start.model_dump(mode="json", exclude_defaults=True)).encode()).hexdigest()
    files = sorted(Path(name).glob("*.*")) if checkpoint.is_huggingface(name) else [checkpoint.find_checkpoint(name)]
    digest = hashlib.sha256(name.encode())
    for path in filter(Path.is_file, files):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def _by_speaker(recipe: Recipe) -> bool:
    return recipe.pooling.speakers and recipe.pooling.method != "separate"  # or a new speaker would get nothing
