"""The first stage: from what the user gave to the clips that are trained on and those that judge."""

import hashlib
import logging
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import filterfalse, islice
from pathlib import Path

import numpy as np

from speech_da.adaptation.aligning import Aligner
from speech_da.adaptation.cutting import Cutter
from speech_da.adaptation.inputs import Given
from speech_da.adaptation.settings import seconds_heard
from speech_da.adaptation.voices import at_hand, is_unnamed, sample_of_clips, with_voices
from speech_da.audio.clips import Samples, check_audio, read_clip
from speech_da.audio.identity import Shared, Speech, clip_id, portable
from speech_da.audio.splitting import Cut, apart_from, set_aside, uncut
from speech_da.config import Recipe
from speech_da.data.checks import Limits
from speech_da.decoding.doubt import doubt_of
from speech_da.errors import InputError
from speech_da.inference import Recognizer
from speech_da.manifest import Utterance, seconds, speaker_of, take, write_manifest
from speech_da.training.distributed import from_first_rank

log = logging.getLogger(__name__)

SEGMENTS = "segments.jsonl"
_CLIPS_TO_HEAR = 20
_SURE_DOUBT, _FEWEST_LETTERS = 0.2, 2  # nats a symbol, and letters a second: noise gives a few doubtful ones
_CERTAIN_DOUBT = 0.001  # for steady sound: noise that sways a model between symbols leaves it in more doubt than this
_FRAME, _BANDS, _LEAST_CHANGE = 1600, 20, 0.2  # hiss changes by a twentieth, and speech by over a half


@dataclass(frozen=True)
class Clips:
    """The first three are trained on. The others judge: without transcripts, with them, and for forgetting."""

    target: Sequence[Utterance] = ()
    labelled: Sequence[Utterance] = ()
    source: Sequence[Utterance] = ()
    held_out: Sequence[Utterance] = ()
    dev: Sequence[Utterance] = ()
    source_dev: Sequence[Utterance] = ()

    @property
    def can_train(self) -> bool:
        return bool(self.target or self.labelled)

    def rows(self) -> Iterator[tuple[str, Utterance]]:
        """Each clip after its use."""
        return ((use, clip) for use, clips in vars(self).items() for clip in clips)

    def fingerprint(self) -> str:
        return hashlib.sha256(repr([(use, clip_id(u), u.text) for use, u in self.rows()]).encode()).hexdigest()

    def write(self, folder: Path) -> None:
        write_manifest(folder / SEGMENTS, [portable(clip, use=use) for use, clip in self.rows()])


def segment(given: Given, recipe: Recipe, learned: Speech, start: Recognizer, limits: Limits, teaches: bool) -> Clips:
    """A seeded sample, so that time and memory follow `adapt.minutes` and not the folder.

    The starting model has `learned` some speech, which cannot judge. Target audio is trained on only if it `teaches`.
    """
    settings, generator = recipe.adapt, random.Random(recipe.seed)
    judging_seconds, most_seconds = 60 * settings.held_out_minutes, 60 * settings.minutes
    # A speaker's own adapters can be judged only on that speaker.
    by_speaker = settings.by_speaker and not (recipe.pools and recipe.pooling.speakers)
    longest = min(settings.piece_seconds, limits.max_seconds)
    source, aligned = _trainable("source", given.source, limits), Aligner(start, limits, longest)
    typed = [u for u in given.labelled if u.duration > limits.max_seconds]
    short = [u for u in given.labelled if u.duration <= limits.max_seconds]
    transcribed = typed + _trainable("labelled", short, limits)
    recordings, dev = given.target, list(aligned([u for u in given.dev if u.text is not None]))
    aside, held_out = given.set_aside, list[Utterance]()
    if not (recordings or transcribed):  # documents alone
        return Clips(dev=dev)

    def cutter(rows: Sequence[Utterance]) -> Cutter:
        return Cutter(longest, generator, settings.vad and _needs_detector(rows, longest, start), settings.by_speaker)

    def judges_from(rows: Sequence[Utterance], option: str, cut: Cut) -> tuple[list[Utterance], list[Utterance]]:
        needed = set(map(speaker_of, transcribed))
        judges, rest = set_aside(rows, judging_seconds, generator, learned | reserved, cut, by_speaker, needed)
        if not judges:
            cause = "only speech that the model was trained on" if learned or reserved else "one short clip"
            raise InputError(f"{option} holds {cause}, so none can judge the result. Add audio, or pass --dev.")
        return judges, rest

    cut = cutter(recordings) if recordings else uncut
    if settings.by_speaker:
        wanted = most_seconds + judging_seconds
        if any(map(is_unnamed, short)):
            transcribed = typed + sample_of_clips(
                _shuffled_if_over(transcribed[len(typed) :], wanted, 0), uncut, wanted
            )
        recordings = sample_of_clips(recordings, cut, wanted)
        recordings, transcribed, dev, aside = with_voices(recordings, transcribed, dev, at_hand(aside))
    reserved = Speech([*given.dev, *given.set_aside, *dev, *aside])
    if given.dev and not dev:
        if given.is_judged_by_transcripts:
            raise InputError("--dev: no part of its transcripts fits its audio. `speech-da align` shows why.")
        held_out = take(cutter(given.dev)(given.dev), judging_seconds)
    elif recipe.selection.rule == "label-free" or (recipe.selection.rule == "last" and recordings and not dev):
        held_out, recordings = judges_from(recordings, "--target", cut)
    elif not dev:
        dev, _ = judges_from(generator.sample(transcribed, len(transcribed)), "--labelled", aligned)
    reserved |= Speech([*held_out, *dev])

    def for_training(rows: Sequence[Utterance], wanted: float, option: str, cut: Cut = uncut) -> list[Utterance]:
        if rows and not (clips := apart_from(reserved, rows, wanted, cut, by_speaker)):
            raise InputError(f"{option} holds nothing to train on but speech that judges. Name other audio, or --dev.")
        return clips if rows else []

    in_order = _shuffled_if_over(transcribed, most_seconds, recipe.seed)
    labelled = for_training(in_order, most_seconds, "--labelled", aligned)
    if dev and not given.dev:  # the judges' other transcripts would go unused
        used, theirs = learned | reserved | Speech(labelled), partial(Speech(dev).shares, Shared.SPEAKER)
        dev += take(filterfalse(used.__contains__, aligned(transcribed, theirs)), 2 * judging_seconds)
        reserved |= Speech(dev)
    drawn = for_training(recordings if teaches else (), most_seconds + seconds(labelled), "--target", cut)
    target = take(filterfalse(Speech(labelled).__contains__, drawn), most_seconds)
    # What the model has learned is just what it may forget, so here that can judge.
    source_dev, source = set_aside(source, judging_seconds, generator, Speech(), by_speaker=by_speaker)
    replayed = settings.source_ratio * seconds_heard(recipe, seconds(target + labelled))
    source = apart_from(Speech(source_dev), generator.sample(source, len(source)), 2 * replayed, by_speaker=by_speaker)
    check_audio([u for u in target + held_out if u.origin])  # a folder's have just been read
    return Clips(target, labelled, for_training(source, replayed, "--source"), held_out, dev, source_dev)


def _trainable(name: str, rows: Sequence[Utterance], limits: Limits) -> list[Utterance]:
    return limits.trainable(name, list(dict.fromkeys(rows))) if rows else []


def _shuffled_if_over(rows: list[Utterance], most_seconds: float, seed: int) -> list[Utterance]:
    return random.Random(seed).sample(rows, len(rows)) if seconds(rows) > most_seconds else rows


def _needs_detector(recordings: Sequence[Utterance], longest: float, start: Recognizer) -> bool:
    """False where the detector finds no speech at all, but the model is sure of its words. Noise is refused."""

    def first_clips(vad: bool, count: int) -> list[Utterance]:
        try:
            return list(islice(Cutter(longest, random.Random(0), vad)(recordings), count))
        except InputError:
            check_audio([u for u in recordings if u.origin], as_clips=False)  # names every bad row at once
            raise

    if first_clips(True, 1):
        return True
    clips = first_clips(False, _CLIPS_TO_HEAR)
    if 2 * from_first_rank(lambda: _count_spoken(clips, start)) <= len(clips):
        raise InputError(
            f"No speech was found in {recordings[0].audio_filepath}{' or the other recordings' * (len(recordings) > 1)}"
            ". Listen to it, and check --channel. If it is speech, pass --set adapt.vad=false."
        )
    log.info("The speech detector finds nothing here, but the model hears clear words, so all of the audio is used.")
    return False


def _count_spoken(clips: Sequence[Utterance], model: Recognizer) -> int:
    count, most_doubt = 0, [_CERTAIN_DOUBT if _is_steady(read_clip(clip)) else _SURE_DOUBT for clip in clips]
    for rows, _, encoded in model.encode(clips):
        assert encoded.log_probs is not None
        for row, log_probs, frames, text in zip(
            rows, encoded.log_probs, encoded.lengths, model.head.transcripts(encoded), strict=True
        ):
            is_sure = doubt_of(log_probs[:frames], model.head.vocabulary.blank) < most_doubt[row]
            count += is_sure and len(text.replace(" ", "").encode()) >= _FEWEST_LETTERS * clips[row].duration
    return count


def _is_steady(samples: Samples) -> bool:
    """As hiss or hum is, in which a small model can be sure of words: each band stays near its mean level."""
    frames = np.resize(samples, (max(1, len(samples) // _FRAME), _FRAME))
    levels = np.abs(np.fft.rfft(frames * np.hanning(_FRAME)))[:, 1:].reshape(len(frames), _BANDS, -1).sum(axis=2)
    return bool(np.abs(levels - levels.mean(axis=0)).sum() <= _LEAST_CHANGE * levels.sum())
