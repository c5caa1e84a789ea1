"""Everything that is settled and checked before an adaptation writes its first file."""

import hashlib
import logging
import os
import string
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from speech_da.adaptation import settings
from speech_da.adaptation.inputs import Chosen, Given, choose, read_given
from speech_da.adaptation.line import check_line
from speech_da.adaptation.mixture import Mixture
from speech_da.adaptation.request import Request
from speech_da.adaptation.segments import Segments
from speech_da.adaptation.style import only_what_is_heard
from speech_da.audio.channels import parse_channel
from speech_da.config import Recipe, load_recipe
from speech_da.data.checks import Limits
from speech_da.decoding.arpa import ArpaReader
from speech_da.decoding.beam_search import BeamSearch
from speech_da.decoding.english import english
from speech_da.decoding.lm_search import LMSearch
from speech_da.errors import InputError
from speech_da.inference import Recognizer
from speech_da.manifest import seconds, take
from speech_da.models.build import Network, build_augment, load_network
from speech_da.models.eight_bit import to_eight_bit
from speech_da.models.finetuning import add_adapters, choose_weights, narrow_frozen_weights
from speech_da.models.lineage import continued
from speech_da.models.whisper import is_whisper
from speech_da.training.accents import add_pooling
from speech_da.training.build import check_layers, seeded
from speech_da.training.distributed import from_first_rank, start_ranks
from speech_da.training.folder import RECIPE
from speech_da.training.hardware import own_device, trainer_hardware, world_size

log = logging.getLogger(__name__)

_PROBE_SECONDS = 30
_EIGHT_BIT_WEIGHTS = 50e6  # a smaller model spends its time elsewhere
_TIME_TO_PLAN_FOR = 0.8  # of a time limit, since the pace is known only roughly
_ENGLISH_SHARE = 0.5  # of the starting model's words; at 50% WER it is still about 0.8


@dataclass
class Plan:
    """`search` has the language model, and `label_search` any hot words too.

    `pace` is the seconds that one device takes to transcribe a second of audio.
    """

    request: Request
    recipe: Recipe
    hardware: dict[str, Any]
    limits: Limits
    given: Given
    segments: Segments
    chosen: Chosen
    narrow_source: bool = False
    eight_bit: bool = False
    writes_english: bool = False
    search: BeamSearch | None = None
    label_search: BeamSearch | None = None
    pace: float = 1.0

    @property
    def mixture(self) -> Mixture:
        return Mixture.of(self.chosen, self.recipe, world_size(self.hardware))

    @contextmanager
    def listening(self, network: Network) -> Iterator[Recognizer]:
        """The network as it stands, on this rank's device and in the run's precision."""
        was_training = network.encoder.training
        model = Recognizer(network.encoder, network.head, str(own_device(self.hardware)))
        precision = self.hardware["precision"]
        narrow = torch.float16 if precision == "16-mixed" else torch.bfloat16
        with torch.autocast(model.device.type, narrow, enabled=precision != "32"):
            yield model
        for part in (network.encoder, network.head):
            part.train(was_training)


def make_plan(request: Request) -> tuple[Plan, Network]:
    """The network is the starting model, with the weights that will learn."""
    objectives = settings.objectives_of(request.methods or ["self-training" if request.target else "fine-tuning"])
    given = read_given(request.target, request.labelled, request.source, request.dev, parse_channel(request.channel))
    if request.lm:  # a model takes long to load, so wrong names are reported first
        ArpaReader(Path(request.lm))
    for teacher in request.teachers:
        is_whisper(teacher)
    network = load_network(request.model, trainable=True)
    recipe = network.sized_like(settings.adaptation_recipe(network, objectives, given, request.overrides))
    check_layers(recipe, network.encoder)
    hardware = trainer_hardware(recipe, request.devices, request.device)
    limits = Limits(network.head.vocabulary, recipe.data.max_seconds, network.encoder.output_frames)
    search = _open_language_model(request.lm, network, recipe) if request.lm else None
    start_ranks(hardware)
    segments = Segments(request.out)
    plan = Plan(request, recipe, hardware, limits, given, segments, _choose(request, recipe, given, limits, segments))
    plan.narrow_source = check_line(given, plan.chosen, recipe, mixing_by_default=request.channel is None)
    _choose_weights(network, recipe)
    plan.eight_bit = _speed_up_frozen_layers(network, recipe, hardware)
    with plan.listening(network) as start:
        start.require_short_enough(plan.chosen.dev)
        plan.writes_english, plan.pace = from_first_rank(lambda: _listen(start, plan.chosen, recipe))
    if request.time_limit:
        recipe = plan.recipe = settings.with_minutes(recipe, from_first_rank(lambda: _minutes_in_time(plan)))
        plan.chosen = _choose(request, recipe, given, limits, segments)
    plan.recipe = _with_length(recipe, plan.chosen, world_size(hardware))
    if not search and plan.writes_english and recipe.objectives.self_training.language_model != "none":
        search = BeamSearch(network.head.vocabulary, english())
    plan.search, plan.label_search = search, _with_hot_words(search, request, network, recipe)
    _prepare(network, plan.recipe, request, plan.chosen)
    return plan, network


def _choose(request: Request, recipe: Recipe, given: Given, limits: Limits, segments: Segments) -> Chosen:
    chosen = _usable(choose(given, recipe, limits, segments), recipe, bool(request.teachers))
    return only_what_is_heard(chosen, recipe) if limits.vocabulary.has_style else chosen


def _minutes_in_time(plan: Plan) -> float:
    """The `adapt.minutes` that should fill the time limit. A resumed run keeps those that it began with."""
    if (begun := plan.request.out / RECIPE).exists():
        return load_recipe(begun).adapt.minutes
    assert plan.request.time_limit
    chosen, mixture = plan.chosen, plan.mixture
    training, judging = mixture.costs(plan.recipe, len(plan.request.teachers))
    judging = judging * (1 + (plan.recipe.adapt.rounds or plan.recipe.adapt.validations)) + 2 * seconds(chosen.dev)
    left = _TIME_TO_PLAN_FOR * 60 * plan.request.time_limit * world_size(plan.hardware) / plan.pace - judging
    return round(max(0.1, left / training * mixture.seconds_a_batch("target", "labelled") / 60), 1)


def _with_hot_words(search: BeamSearch | None, request: Request, network: Network, recipe: Recipe) -> BeamSearch | None:
    if not request.hot_words:
        return search
    if not recipe.objectives.self_training.weight:
        raise InputError("--hot-words guides the labels of self-training. Pass --target and that --method.")
    return (search or BeamSearch(network.head.vocabulary)).with_hot_words(request.hot_words)


def _with_length(recipe: Recipe, chosen: Chosen, devices: int) -> Recipe:
    """Steps are counted as for one device: the learning rate and the teacher's half-life were tuned by steps."""
    alone, shared = (Mixture.of(chosen, recipe, n).seconds_a_batch("target", "labelled") for n in (1, devices))
    if shared > alone:
        log.info("A batch grows from %.0f to %.0f s of audio, to give each device a clip.", alone, shared)
    return settings.with_length(recipe, seconds(chosen.target + chosen.labelled), alone)


def _usable(chosen: Chosen, recipe: Recipe, teacher: bool) -> Chosen:
    """Refuses options that do not go together. Target audio that nothing would learn from only judges the result."""
    if not chosen.target and (teacher or recipe.adapts):
        raise InputError("--teacher and every --method but fine-tuning learn from untranscribed audio. Pass --target.")
    if recipe.selection.rule == "target-dev" and not chosen.dev:
        raise InputError("selection.rule is target-dev, which needs transcripts. Pass --dev.")
    if recipe.selection.rule == "label-free" and not chosen.held_out:
        raise InputError("selection.rule is label-free, which needs untranscribed audio. Pass --target.")
    if recipe.objectives.adversarial.weight and not chosen.source:
        raise InputError("objectives.adversarial needs a second accent. Pass --source.")
    if teacher or recipe.adapts:
        return chosen
    if not chosen.labelled:
        raise InputError("Fine-tuning needs transcripts. Pass --labelled or --teacher, or another --method.")
    return replace(chosen, target=[])


def _open_language_model(path: str | os.PathLike[str], network: Network, recipe: Recipe) -> BeamSearch:
    if not recipe.objectives.self_training.weight or recipe.objectives.self_training.language_model != "auto":
        raise InputError(
            "--lm decodes the labels of self-training. Pass --target and that --method, and leave "
            "objectives.self_training.language_model alone."
        )
    return LMSearch(network.head.vocabulary, path)


def _listen(start: Recognizer, chosen: Chosen, recipe: Recipe) -> tuple[bool, float]:
    """Whether the model writes English, and the seconds that a second of audio takes to transcribe."""
    sample = take(chosen.held_out or chosen.dev, _PROBE_SECONDS)
    start.transcripts(sample[:1])  # the first call is slower
    began = time.perf_counter()
    heard = start.transcripts(sample)
    pace = (time.perf_counter() - began) / seconds(sample)
    if recipe.objectives.self_training.language_model == "english":
        return True, pace
    vocabulary, latin = start.head.vocabulary, set(string.ascii_lowercase)
    letters = set(filter(str.isalpha, vocabulary.alphabet))
    # Word pieces may serve many languages. A few more letters are a sign of one that is not English.
    return (letters >= latin if vocabulary.tokenizer else letters == latin) and english().known_share(
        heard
    ) >= _ENGLISH_SHARE, pace


def _prepare(network: Network, recipe: Recipe, request: Request, chosen: Chosen) -> None:
    """Sets what the run's checkpoints say of their origin, and adds what depends on the chosen rows."""
    telling = [network.head.output.weight]
    if getattr(network.encoder, "adapters_alone", False):  # an earlier run changed nothing else
        telling += [weight for name, weight in network.encoder.named_parameters() if "adapter.up" in name]
    digest = hashlib.sha256(b"".join(weight.detach().float().cpu().numpy().tobytes() for weight in telling)).hexdigest()
    about = network.about = continued(network.about, request.model)
    about.adapted_from, about.start_digest = request.model, digest
    if request.hot_words:
        about.hot_words_digest = hashlib.sha256(repr(sorted(request.hot_words)).encode()).hexdigest()
    if lm := request.lm:
        with Path(lm).open("rb") as file:
            about.lm, about.lm_digest = Path(lm).name, hashlib.file_digest(file, "sha256").hexdigest()
    network.encoder.augment = build_augment(recipe)
    if recipe.pools:
        with seeded(recipe.seed):
            add_pooling(network, recipe, chosen.labelled + chosen.source)


def _choose_weights(network: Network, recipe: Recipe) -> None:
    adapt, encoder = recipe.adapt, network.encoder
    if recipe.pools:  # whose adapters are added once the rows are chosen
        encoder.requires_grad_(False)
        return
    if adapt.weights == "adapters" and not network.about.adapter_rank:
        with seeded(recipe.seed):
            add_adapters(encoder, adapt.adapter_rank)
        network.about.adapter_rank = adapt.adapter_rank
    choose_weights(encoder, network.head, adapt.weights, adapt.top_layers, adapt.front_end)


def _speed_up_frozen_layers(network: Network, recipe: Recipe, hardware: dict[str, Any]) -> bool:
    """Returns whether they now compute in 8 bits."""
    encoder, arithmetic = network.encoder, (hardware["accelerator"], hardware["precision"])
    if arithmetic == ("cpu", "bf16-mixed"):
        narrow_frozen_weights(encoder)
    is_left_to_us = recipe.trainer.precision == "auto" and arithmetic == ("cpu", "32")
    is_large = sum(weight.numel() for weight in encoder.parameters()) > _EIGHT_BIT_WEIGHTS
    adapters_alone = recipe.adapt.weights == "adapters" and getattr(encoder, "adapters_alone", False)
    return is_left_to_us and is_large and adapters_alone and to_eight_bit(encoder, training=True)
