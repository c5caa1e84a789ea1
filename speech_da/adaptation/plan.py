"""Everything that is settled and checked before an adaptation writes its first file."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from speech_da.about import About
from speech_da.adaptation import settings, start, timing
from speech_da.adaptation.inputs import read_given
from speech_da.adaptation.mixture import Mixture
from speech_da.adaptation.request import Request
from speech_da.adaptation.resuming import begun_as, stored_clips
from speech_da.adaptation.segment import Clips, segment
from speech_da.audio.channels import warn_if_rows_mix_speakers
from speech_da.audio.clips import check_audio, read_clip
from speech_da.audio.identity import Speech
from speech_da.audio.telephone import is_narrowband
from speech_da.config import Recipe, load_recipe
from speech_da.data.checks import warn_if_rates_differ
from speech_da.decoding.documents import DOCUMENTS_MODEL, Documents, read_documents
from speech_da.decoding.lm_names import lm_named
from speech_da.decoding.lm_text import Sentences
from speech_da.errors import InputError
from speech_da.manifest import seconds, take
from speech_da.models.build import Network, load_network
from speech_da.models.learned import learned_by
from speech_da.models.whisper import is_whisper
from speech_da.training.build import check_layers
from speech_da.training.distributed import from_first_rank, start_ranks
from speech_da.training.folder import RECIPE, resume_point
from speech_da.training.hardware import trainer_hardware, world_size
from speech_da.unfinished import require_finished

log = logging.getLogger(__name__)

_SAMPLE_SECONDS, _SAMPLE_CLIPS = 30, 15


@dataclass(frozen=True)
class Plan:
    """What the stages after `segment` share. It holds nothing of the network, which can be freed between them."""

    request: Request
    recipe: Recipe
    hardware: dict[str, Any]
    about: About  # for the run's checkpoints
    learned: Speech  # by the starting model
    documents: Documents | None  # unless an earlier start of the run has written them
    writes_english: bool
    narrows_source: bool
    eight_bit: bool
    target_seconds_given: float
    expected_seconds: float

    @property
    def fast(self) -> bool | None:
        """For `Recognizer.load`."""
        return False if self.recipe.trainer.precision == "32" else None


def make_plan(request: Request) -> tuple[Plan, Clips, Network]:
    """The network is the starting model, with the weights that will learn."""
    if request.lm:  # a model takes long to load, so whatever can be wrong without it is reported first
        lm_named(request.lm)
    if request.text:
        Sentences(list(map(Path, request.text)))
    for name in (request.model, *request.teachers):
        require_finished(name)
    for teacher in request.teachers:
        is_whisper(teacher)
    learned, begun = learned_by(request.model), begun_as(request.out)
    given = read_given(request, learned)
    network = load_network(request.model, trainable=True, as_stored=True)
    recipe = settings.recipe_for(request, given, network)
    check_layers(recipe, network.encoder)
    hardware = trainer_hardware(recipe, request.devices, request.device)
    start.add_learning_weights(network, recipe)
    about = network.about = start.origin(request, network)
    start_ranks(hardware)
    eight_bit, teachers = start.speed_up_frozen_layers(network, recipe, hardware), len(request.teachers)
    with start.listening(network, hardware) as model:
        pace = from_first_rank(lambda: timing.pace_of(model)) / world_size(hardware)
        if request.time_limit and (request.out / RECIPE).exists():  # it keeps the minutes that it began with
            recipe = settings.with_minutes(recipe, load_recipe(request.out / RECIPE).adapt.minutes)
        elif request.time_limit:
            minutes = timing.minutes_within(request.time_limit, recipe, given, teachers, pace)
            recipe = settings.with_minutes(recipe, minutes)
        limits, teaches = start.limits_of(network, recipe), bool(teachers or recipe.adapts)
        stored = stored_clips(request.out, given, recipe, begun)
        clips = stored or segment(given, recipe, learned, model, limits, teaches)
        model.require_short_enough(clips.dev)
        documents, sample = _documents(request, clips, begun), take(clips.held_out or clips.dev, _SAMPLE_SECONDS)
        writes_english = recipe.objectives.self_training.language_model == "english" or from_first_rank(
            lambda: start.writes_english(model, sample, documents)
        )
    recipe, heard = _with_length(recipe, clips, world_size(hardware))
    start.add_pooled_adapters(network, recipe, [*clips.labelled, *clips.source])
    about.data_fingerprint = begun.data_fingerprint if begun and (stored or not begun.learned) else clips.fingerprint()
    if begun and not (stored or begun.learned):  # the first release listed no clips, so any may have been trained on
        learned |= Speech([*given.target, *given.labelled])
    _require_same_run(request, recipe, about, begun)
    plan = Plan(
        request,
        recipe,
        hardware,
        about,
        learned,
        documents,
        writes_english,
        narrows_source=_check_line(request, recipe, clips),
        eight_bit=eight_bit,
        target_seconds_given=seconds(given.target),
        expected_seconds=timing.expected_seconds(recipe, given, teachers, pace, heard),
    )
    return plan, clips, network


def _documents(request: Request, clips: Clips, begun: About | None) -> Documents | None:
    """Users keep their typed-up transcripts among their documents, and those that judge must not be learned."""
    if not request.text or (begun and (request.out / DOCUMENTS_MODEL).exists()):
        return None
    if begun:
        raise InputError(f"{request.out} was started without --text. Leave it out, or give that run as the model.")
    return read_documents(request.text, exclude=[u.text or "" for u in clips.dev])


def _with_length(recipe: Recipe, clips: Clips, devices: int) -> tuple[Recipe, float]:
    """With the seconds that will be heard. Steps are counted as for one device, since the rate was tuned by steps."""
    if not clips.can_train:
        return recipe, 0
    alone, shared = (Mixture.of(clips, recipe, n).seconds_a_batch("target", "labelled") for n in (1, devices))
    if shared > alone:
        log.info("A batch grows from %.0f to %.0f s of audio, to give each device a clip.", alone, shared)
    recipe = settings.with_length(recipe, seconds(clips.target) + seconds(clips.labelled), alone)
    return recipe, recipe.trainer.max_steps * recipe.trainer.accumulate * shared


def _require_same_run(request: Request, recipe: Recipe, about: About, begun: About | None) -> None:
    resume_point(request.out, recipe, about)
    if begun and begun.teachers not in (None, about.teachers):
        named = " and ".join(begun.teachers or ["no --teacher"])
        raise InputError(f"{request.out} was started with {named}. Use the same teachers, or another --out.")


def _check_line(request: Request, recipe: Recipe, clips: Clips) -> bool:
    """Warns of mixed speakers and unlike rates. Returns whether to cut the source down to a telephone's band."""
    some = (clips.target or clips.labelled)[:_SAMPLE_CLIPS]
    if request.channel is None:
        warn_if_rows_mix_speakers(some)
    if clips.source and recipe.adapt.match_bandwidth and is_narrowband(map(read_clip, some)):
        log.info("Your audio has a telephone's bandwidth, so the source is cut down to it.")
        return True
    if recipe.objectives.adversarial.weight:
        warn_if_rates_differ(check_audio([*clips.source, *clips.target]), clips.source, clips.target)
    return False
