"""The audio that an adaptation run learns from, and what it sets aside."""

import logging
import os
import random
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from speech_da.adaptation.request import Paths
from speech_da.audio.channels import Choice, chosen_channels, count_channels, on_channel
from speech_da.audio.clips import check_audio, check_bounds
from speech_da.audio.files import AudioInfo, glance_at, measure
from speech_da.audio.listings import Listing, read_listings
from speech_da.audio.pauses import cut_at_pauses, cut_section, section, sections
from speech_da.audio.voice_activity import stretches_of_speech
from speech_da.config import Recipe
from speech_da.data.checks import Limits
from speech_da.errors import InputError, bullet_list, raise_problems
from speech_da.manifest import (
    Utterance,
    accent_key,
    default_accent,
    read_with_accent,
    require_transcripts,
    seconds,
    take,
)

log = logging.getLogger(__name__)

_HELD_OUT_SHARE = 0.2  # at most
_MEASURED_SECONDS = 3 * 3600


@dataclass(frozen=True)
class Given:
    """Every row that the user named. Target rows have lost their text."""

    target: list[Utterance]
    labelled: list[Utterance]
    source: list[Utterance]
    dev: list[Utterance]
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
    labelled_rows, source_rows, dev_rows = (
        _distinct(map(read_with_accent, paths)) for paths in (labelled, source, dev)
    )
    labelled_rows, dev_rows = on_channel(labelled_rows, channel), on_channel(dev_rows, channel)
    # A teacher's manifest keeps the rows whose labels it dropped.
    labelled_rows = [u for u in labelled_rows if u.text is not None or not u.model_labelled]
    require_transcripts(labelled_rows, "--labelled")
    require_transcripts(source_rows, "--source")
    if any(u.text is not None for u in dev_rows):
        require_transcripts(dev_rows, "--dev")
    trained_on = _Spans(labelled_rows + source_rows)
    raise_problems(
        [f"{u.name}: is in --dev and is trained on. Remove it from one." for u in dev_rows if u in trained_on]
    )
    rates = check_audio(labelled_rows + source_rows + dev_rows)
    accents = {accent_key(u.accent or ""): u.accent for u in labelled_rows}
    measured = _Measurer(rates, channel)
    listings = [listing for name in target for listing in read_listings(Path(name), measured)]
    target_rows = _distinct(_with_accent(_target_rows(each, channel), each.path, accents) for each in listings)
    return Given(target_rows, labelled_rows, source_rows, dev_rows, rates)


def choose(given: Given, recipe: Recipe, limits: Limits) -> Chosen:
    """A seeded sample of the target audio, so that time and memory do not grow with its hours."""
    settings, generator = recipe.adapt, random.Random(recipe.seed)
    held_out_seconds = 60 * settings.held_out_minutes
    labelled = limits.trainable("labelled", given.labelled) if given.labelled else []
    source = limits.trainable("source", given.source) if given.source else []
    dev = [u for u in given.dev if u.text is not None]
    longest = min(settings.piece_seconds, limits.max_seconds)

    def sample(recordings: Sequence[Utterance], most_seconds: float, elsewhere: _Spans) -> list[Utterance]:
        order = generator.getstate()
        for vad in (True, False) if settings.vad else (False,):
            generator.setstate(order)
            if found := take(
                (u for u in _pieces(recordings, longest, generator, vad) if u not in elsewhere), most_seconds
            ):
                if vad != settings.vad:
                    log.warning(
                        "No speech was detected in the untranscribed audio, so all of it is used. Listen to it."
                    )
                return found
        return []

    held_out = sample([u for u in given.dev if u.text is None], held_out_seconds, _Spans(()))
    target = sample(given.target, 60 * settings.minutes + held_out_seconds, _Spans(labelled + given.dev))
    given.rates.update(check_audio([u for u in target if u.origin]))  # a folder's pieces have just been read
    if given.target and not target and not labelled:
        raise InputError("--target has no audio to learn from: it is all silent, or in --dev. Name other audio.")
    if target and not held_out:
        held_out, target = _set_aside(target, held_out_seconds, generator, "--target")
    if not held_out and not dev:
        dev, labelled = _set_aside(labelled, held_out_seconds, generator, "--labelled")
    return Chosen(take(target, 60 * settings.minutes), labelled, source, held_out, dev)


def _set_aside(
    rows: list[Utterance], most_seconds: float, generator: random.Random, option: str
) -> tuple[list[Utterance], list[Utterance]]:
    if len(rows) < 2:
        raise InputError(f"{option} holds one short clip, and one must be held out to judge the result. Add audio.")
    shuffled = generator.sample(rows, len(rows))
    aside = take(shuffled[:-1], min(most_seconds, _HELD_OUT_SHARE * seconds(rows)))
    return aside, shuffled[len(aside) :]


def _pieces(
    recordings: Sequence[Utterance], longest: float, generator: random.Random, vad: bool
) -> Iterator[Utterance]:
    """Short clips as they are, and long ones cut at pauses a minute at a time, in random order.

    Silence is left out, with `vad` all that is not speech, and damage in a folder's files. A manifest's bad rows are
    the user's to mend.
    """
    parts = [(recording, number) for recording in recordings for number in range(sections(recording))]
    generator.shuffle(parts)
    for recording, number in parts:
        is_short = recording.duration <= longest
        try:
            if vad:
                stretches = stretches_of_speech(section(recording, number))
                pieces = [piece for stretch in stretches for piece in cut_at_pauses(stretch, longest)]
            else:
                pieces = cut_section(recording, number, longest)
        except InputError as error:
            if not recording.origin:
                log.warning("Leaving out audio that cannot be read. %s", error)
                continue
            if not is_short:
                raise InputError(f"{recording.origin}: {error}") from None
            pieces = [recording]  # for `check_audio`, which names all such rows at once
        yield from [recording] if pieces and is_short else pieces


class _Measurer:
    """Notes each file's sample rate. After the first hours, headers are trusted: most of the rest is never heard."""

    def __init__(self, rates: dict[str, int], channel: Choice) -> None:
        self._rates, self._channel, self._seconds = rates, channel, 0.0

    def __call__(self, path: Path) -> AudioInfo:
        audio = measure(path) if self._seconds < _MEASURED_SECONDS else glance_at(path)
        for each in chosen_channels(self._channel, audio.channels):
            check_bounds(Utterance(str(path), audio.seconds, channel=each), audio, as_clip=False)
        self._seconds += audio.seconds
        self._rates[str(path)] = audio.rate
        return audio


def _target_rows(listing: Listing, channel: Choice) -> list[Utterance]:
    path, rows, problems, is_manifest = listing
    if is_manifest or not rows:
        raise_problems(problems)
    if problems:  # one bad recording among a thousand should not stop the run
        log.warning("Leaving out %d files of %s:%s", len(problems), path, bullet_list(problems, limit=None))
    return [
        replace(u, text=None, model_labelled=None, channel=each)
        for u in rows
        for each in (_channels_of(u, channel) if u.channel is None else [u.channel])
    ]


def _channels_of(row: Utterance, channel: Choice) -> list[int | None]:
    """Opens the file only if it must."""
    return chosen_channels(channel, count_channels(row.audio_filepath) if isinstance(channel, str) else 1)


def _with_accent(rows: list[Utterance], path: Path, accents: Mapping[str, str | None]) -> list[Utterance]:
    """A folder or manifest that is named after one of the labelled accents holds that accent."""
    accent = accents.get(accent_key(path.resolve().name if path.is_dir() else default_accent(path)))
    return [replace(u, accent=u.accent or accent) for u in rows] if accent else rows


def _distinct(lists: Iterable[list[Utterance]]) -> list[Utterance]:
    """A clip that is named twice could be both held out and trained on."""
    return list({clip_key(u): u for rows in lists for u in rows}.values())


def clip_key(utterance: Utterance) -> tuple[str, int | None, float, float]:
    path = os.path.abspath(utterance.audio_filepath)  # noqa: PTH100  (resolving links would touch every file)
    return path, utterance.channel, utterance.offset, utterance.duration


class _Spans:
    """Contains every clip that shares audio with one of the given rows."""

    def __init__(self, utterances: Iterable[Utterance]) -> None:
        self._by_file = defaultdict(list)
        for utterance in utterances:
            self._by_file[os.path.realpath(utterance.audio_filepath)].append(utterance)

    def __contains__(self, clip: Utterance) -> bool:
        return any(
            (clip.channel == other.channel or None in (clip.channel, other.channel))
            and min(clip.offset + clip.duration, other.offset + other.duration) - max(clip.offset, other.offset)
            > 0.1 * min(clip.duration, other.duration)  # neighbouring clips often share a margin
            for other in self._by_file.get(os.path.realpath(clip.audio_filepath), ())
        )
