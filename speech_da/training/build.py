"""From a recipe to the data module and the LightningModule, which themselves take plain arguments."""

import math
import os
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from typing import Any

import torch
from torch import nn

from speech_da.about import About
from speech_da.config import Recipe
from speech_da.data.loaders import unlabelled_name
from speech_da.data.module import SpeechDataModule
from speech_da.decoding.beam_search import BeamSearch
from speech_da.decoding.english import english
from speech_da.errors import InputError
from speech_da.heads.ctc import CTCHead
from speech_da.manifest import Utterance, read_split, speaker_key
from speech_da.models.build import Network, build_encoder
from speech_da.objectives import Adversarial, Objective, Prior, Reconstruction, SelfTraining, TaskHead
from speech_da.objectives.self_training import Labeller
from speech_da.training.module import AdaptationModule
from speech_da.training.pseudo_labels import CTCLabeller, LabelSearch


def build_data(
    recipe: Recipe, corpus: str | os.PathLike[str], batches_per_epoch: int | None = None
) -> SpeechDataModule:
    """Target training audio is read only if an objective learns from it."""
    data = recipe.data
    with torch.device("meta"):  # only its frame rate is needed
        encoder = build_encoder(recipe)
    source = read_split(corpus, data.source, "train")
    target = read_split(corpus, data.target if recipe.adapts else (), "train")
    shared = {accent.casefold() for accent in data.target if data.untranscribed_speakers}
    for accent in [accent for accent in source if accent.casefold() in shared]:
        source[accent], target[accent] = _divide_speakers(accent, source[accent], data.untranscribed_speakers)
    return SpeechDataModule(
        source=source,
        target={unlabelled_name(accent, source): rows for accent, rows in target.items() if recipe.adapts},
        dev=read_split(corpus, data.source + data.target, "dev", transcribed_only=True),
        batch_size=data.batch_size,
        target_batch_size=data.target_batch_size,
        source_only_batches=recipe.source_only_batches,
        output_frames=encoder.output_frames,
        max_seconds=data.max_seconds,
        batches_per_epoch=batches_per_epoch,
        **feeding(recipe),
    )


def feeding(recipe: Recipe) -> dict[str, Any]:
    """The arguments with which every speech data module reads, batches and augments clips."""
    data = recipe.data.model_dump(include={"workers", "cache_megabytes", "disk_cache", "match_lengths"})
    return {**data, **recipe.augment.model_dump(include={"speeds", "telephone", "joined"}), "seed": recipe.seed}


def _divide_speakers(accent: str, rows: list[Utterance], share: float) -> tuple[list[Utterance], list[Utterance]]:
    """The rows that keep their transcripts, and the others. Every method and seed divides them alike."""
    speakers = [speaker_key(u.speaker) or f"row {row}" for row, u in enumerate(rows)]
    names = sorted(set(speakers))
    if len(names) < 2:
        raise InputError(f"{accent} has one training speaker, so it cannot be its own target. Change data.target.")
    withheld = set(random.Random(0).sample(names, min(len(names) - 1, max(1, round(share * len(names))))))
    pairs = list(zip(rows, speakers, strict=True))
    return [u for u, name in pairs if name not in withheld], [u for u, name in pairs if name in withheld]


def build_module(recipe: Recipe, data: SpeechDataModule) -> AdaptationModule:
    """Its checkpoints open with `speech_da.load`. For one seed, every method starts from the same weights."""
    with seeded(recipe.seed):
        encoder = build_encoder(recipe)
        head = CTCHead(encoder.layer_sizes[-1], data.vocabulary)
        settings = recipe.objectives.self_training
        has_lm = settings.weight and settings.language_model != "none"
        search = BeamSearch(head.vocabulary, english(), blank_penalty=0) if has_lm else None
        about = About(learned=data.trained_on(recipe.trainer.max_steps * recipe.trainer.accumulate).to_json())
        labeller = ctc_labeller(recipe, head, search)
        return assemble_module(recipe, Network(encoder, head, about), data.domains, labeller)


def assemble_module(
    recipe: Recipe, network: Network, domains: Sequence[str], labeller: Labeller | None = None
) -> AdaptationModule:
    """Adds the recipe's objectives and optimiser to a speech network. Without `labeller` it has no moving teacher."""
    vocabulary = network.head.vocabulary
    objectives = objectives_for(
        recipe, network.encoder, network.head, len(domains), labeller, len(vocabulary), vocabulary.blank
    )
    if recipe.pools:
        objectives["prior"] = Prior(network.encoder, network.about.training_labels)
    about = About(network.about, vocabulary=asdict(vocabulary))
    return module_for(recipe, network.encoder, network.head, objectives, domains, about)


def ctc_labeller(recipe: Recipe, head: CTCHead, search: LabelSearch | None) -> CTCLabeller:
    settings = recipe.objectives.self_training
    search = search and search.with_blank_penalty(search.blank_penalty + settings.blank_penalty)
    return CTCLabeller(head, search, settings.min_confidence, settings.max_disagreement)


def module_for(
    recipe: Recipe,
    encoder: nn.Module,
    head: TaskHead,
    objectives: dict[str, Objective],
    domains: Sequence[str],
    about: About,
) -> AdaptationModule:
    return AdaptationModule(
        encoder,
        head,
        objectives,
        domains=domains,
        optimizer=_optimizer(recipe, fused=bool(about.pretrained) or recipe.task != "speech"),
        schedule=partial(_rate_factor, warmup=recipe.optimizer.warmup, cosine=recipe.optimizer.schedule == "cosine"),
        task_only_steps=recipe.source_only_steps,
        pretraining_steps=recipe.pretraining_steps,
        objective_rate_factor=recipe.optimizer.objective_rate_factor,
        reduction=recipe.objectives.reduction,
        about=About(about, recipe=recipe.model_dump(mode="json")),
    )


def check_layers(recipe: Recipe, encoder: Any) -> None:
    last = len(encoder.layer_sizes) - 1
    for name in ("adversarial", "reconstruction"):
        objective = getattr(recipe.objectives, name)
        if objective.weight and (objective.layer or 0) > last:
            raise InputError(f"objectives.{name}.layer is {objective.layer}, but the model's last is {last}. Lower it.")


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """For initialising weights without moving the caller's random state."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def objectives_for(
    recipe: Recipe,
    encoder: Any,
    head: TaskHead,
    domains: int,
    labeller: Labeller | None,
    classes: int,
    blank: int | None,
) -> dict[str, Objective]:
    def width(layer: int | None) -> int:
        return encoder.layer_sizes[-1 if layer is None else layer]

    check_layers(recipe, encoder)
    objectives: dict[str, Objective] = {}
    adversarial, reconstruction = recipe.objectives.adversarial, recipe.objectives.reconstruction
    if adversarial.weight:
        objectives["adversarial"] = Adversarial(
            width(adversarial.layer),
            domains,
            classes=classes if adversarial.conditional else None,
            ignore_class=blank if adversarial.skip_blanks else None,
            **adversarial.model_dump(exclude={"conditional", "skip_blanks"}),
        )
    if reconstruction.weight:
        objectives["reconstruction"] = Reconstruction(
            width(reconstruction.layer), encoder.reconstruction_size, **reconstruction.model_dump()
        )
    if (settings := recipe.objectives.self_training).weight and labeller:
        objectives["self_training"] = SelfTraining(encoder, head, labeller, settings.weight, settings.half_life_steps)
    return objectives


def _optimizer(recipe: Recipe, fused: bool) -> Callable[[Iterable[nn.Parameter]], torch.optim.Optimizer]:
    settings = recipe.optimizer
    if settings.name == "sgd":
        return partial(torch.optim.SGD, lr=settings.learning_rate, weight_decay=settings.weight_decay, momentum=0.9)
    if settings.name == "adadelta":
        return partial(torch.optim.Adadelta, lr=settings.learning_rate, weight_decay=settings.weight_decay, rho=0.95)
    return partial(_adamw, lr=settings.learning_rate, weight_decay=settings.weight_decay, fused=fused)


def _adamw(weights: Iterable[nn.Parameter], lr: float, weight_decay: float, fused: bool) -> torch.optim.Optimizer:
    optimizer = torch.optim.AdamW(weights, lr=lr, weight_decay=weight_decay, betas=(0.9, 0.98), fused=fused)
    # Under mixed precision, Lightning refuses to clip for an optimiser that would unscale its own gradients.
    optimizer._step_supports_amp_scaling = False
    return optimizer


def _rate_factor(progress: float, warmup: float, cosine: bool) -> float:
    if progress < warmup:
        return progress / warmup
    return (1 + math.cos(math.pi * (progress - warmup) / (1 - warmup))) / 2 if cosine else 1.0
