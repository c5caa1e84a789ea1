"""The audio that an adaptation run learns from, and what it sets aside."""

import logging
import random
from collections.abc import Sequence
from dataclasses import dataclass, replace

from speech_da.adaptation.audio import Spans, distinct, read_recordings
from speech_da.adaptation.request import Paths
from speech_da.adaptation.segments import Segments
from speech_da.adaptation.speakers import set_clips_aside, set_speakers_aside
from speech_da.audio.channels import Choice, on_channel
from speech_da.audio.clips import check_audio
from speech_da.config import Recipe
from speech_da.data.checks import Limits
from speech_da.errors import InputError, raise_problems
from speech_da.manifest import Utterance, read_with_accent, require_transcripts, speaker_of, take

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Given:
    """Every row that the user named. Target rows have lost their text. Nothing in `set_aside` may be trained on."""

    target: list[Utterance]
    labelled: list[Utterance]
    source: list[Utterance]
    dev: list[Utterance]
    set_aside: list[Utterance]
    rates: dict[str, int]


@dataclass(frozen=True)
class Chosen:
    """What the run uses. `held_out` is target audio, and `dev` has transcripts; neither is trained on."""

    target: list[Utterance]
    labelled: list[Utterance]
    source: list[Utterance]
    held_out: list[Utterance]
    dev: list[Utterance]


def read_given(target: Paths, labelled: Paths, source: Paths, dev: Paths, channel: Choice = None) -> Given:
    """Names every problem with the transcribed rows. Of target audio, only what is chosen is checked."""
    if not target and not labelled:
        raise InputError("There is nothing to adapt to. Pass --target (audio) or --labelled (a transcribed manifest).")
    source_rows, dev_rows = (distinct(map(read_with_accent, paths)) for paths in (source, dev))
    labelled_rows, checked_aside, set_aside = _read_labelled(labelled)
    if not target and not labelled_rows:
        raise InputError("--labelled holds only clips that `review` set aside. Correct more clips, or pass --target.")
    dev_rows = distinct([dev_rows, checked_aside])
    labelled_rows, dev_rows = on_channel(labelled_rows, channel), on_channel(dev_rows, channel)
    # A teacher's manifest keeps the rows whose labels it dropped.
    labelled_rows = [u for u in labelled_rows if u.text is not None or not u.model_labelled]
    require_transcripts(labelled_rows, "--labelled")
    require_transcripts(source_rows, "--source")
    if any(u.text is not None for u in dev_rows):
        require_transcripts(dev_rows, "--dev")
    barred = Spans(set_aside)
    source_rows = [u for u in source_rows if u not in barred]
    trained_on = Spans(labelled_rows + source_rows)
    raise_problems(
        [f"{u.name}: is in --dev and is trained on. Remove it from one." for u in dev_rows if u in trained_on]
    )
    rates = check_audio(labelled_rows + source_rows + dev_rows)
    target_rows, target_rates = read_recordings(target, channel, {u.accent for u in labelled_rows})
    return Given(target_rows, labelled_rows, source_rows, dev_rows, set_aside, rates | target_rates)


def _read_labelled(paths: Paths) -> tuple[list[Utterance], list[Utterance], list[Utterance]]:
    """From manifests and reviews: the rows to train on, the checked ones that were set aside, and all set aside."""
    from speech_da.data_prep.formats.review import is_review, is_set_aside, read_review

    rows, checked, set_aside = (list[Utterance]() for _ in range(3))
    review: Sequence[list[Utterance]]
    for path in paths:
        if is_review(path):
            review = read_review(path)
        else:
            listed = read_with_accent(path)
            aside = list(filter(is_set_aside, listed))
            review = listed, [u for u in aside if not u.model_labelled], aside
        for part, found in zip((rows, checked, set_aside), review, strict=True):
            part += found
    barred = Spans(set_aside + checked)
    return distinct([[u for u in rows if u not in barred]]), checked, set_aside


def choose(given: Given, recipe: Recipe, limits: Limits, segments: Segments) -> Chosen:
    """A seeded sample of the target audio, so that time and memory follow `adapt.minutes` and not the folder."""
    settings, generator = recipe.adapt, random.Random(recipe.seed)
    held_out_seconds = 60 * settings.held_out_minutes
    labelled = limits.trainable("labelled", given.labelled) if given.labelled else []
    source = limits.trainable("source", given.source) if given.source else []
    dev = [u for u in given.dev if u.text is not None]
    longest = min(settings.piece_seconds, limits.max_seconds)

    def sample(recordings: Sequence[Utterance], most_seconds: float, elsewhere: Spans, vad: bool) -> list[Utterance]:
        pieces = segments.pieces(recordings, longest, generator, vad, settings.by_speaker)
        return take((u for u in pieces if u not in elsewhere), most_seconds)

    def speech_or_all(recordings: Sequence[Utterance], most_seconds: float, elsewhere: Spans) -> list[Utterance]:
        order = generator.getstate()
        if (found := sample(recordings, most_seconds, elsewhere, settings.vad)) or not settings.vad:
            return found
        generator.setstate(order)
        if found := sample(recordings, most_seconds, elsewhere, vad=False):
            log.warning("No speech was detected in the untranscribed audio, so all of it is used. Listen to it.")
        return found

    held_out = speech_or_all([u for u in given.dev if u.text is None], held_out_seconds, Spans(()))
    recordings, elsewhere = given.target, Spans(labelled + given.dev + given.set_aside)
    if settings.by_speaker and not held_out:
        aside, others = set_speakers_aside(recordings, held_out_seconds, generator, set(map(speaker_of, labelled)))
        if held_out := sample(aside, held_out_seconds, elsewhere, settings.vad):
            recordings = others
    target = speech_or_all(recordings, 60 * settings.minutes + held_out_seconds, elsewhere)
    given.rates.update(check_audio([u for u in target + held_out if u.origin]))  # a folder's have just been read
    if given.target and not target and not labelled:
        raise InputError("--target has no audio to learn from: it is all silent, or in --dev. Name other audio.")
    if target and not held_out:
        held_out, target = set_clips_aside(target, held_out_seconds, generator, "--target")
    if not held_out and not dev:
        # A speaker's own adapters can be judged only on that speaker.
        by_speaker = settings.by_speaker and not (recipe.pools and recipe.pooling.speakers)
        dev, rest = set_speakers_aside(labelled, held_out_seconds, generator) if by_speaker else ([], [])
        dev, labelled = (dev, rest) if dev else set_clips_aside(labelled, held_out_seconds, generator, "--labelled")
    # A batch gives a row's name, by which its speaker is found again.
    held_out = [replace(u, origin=u.origin or f"row {row}") for row, u in enumerate(held_out, start=1)]
    return Chosen(take(target, 60 * settings.minutes), labelled, source, held_out, dev)
