"""Untranscribed audio as users name it, and the clips that it is cut into."""

import logging
import os
import random
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from speech_da.adaptation.request import Paths
from speech_da.audio.channels import Choice, chosen_channels, count_channels
from speech_da.audio.clips import check_bounds
from speech_da.audio.files import AudioInfo, glance_at, measure
from speech_da.audio.identity import clip_id
from speech_da.audio.listings import Listing, read_listings
from speech_da.audio.pauses import cut_at_pauses, cut_section, section, sections
from speech_da.audio.voice_activity import stretches_of_speech
from speech_da.errors import InputError, bullet_list, raise_problems
from speech_da.manifest import Utterance, accent_key, default_accent

log = logging.getLogger(__name__)

_MEASURED_SECONDS = 3 * 3600
_JUDGING_SPLIT = re.compile("(dev|test)(?![a-z])", re.IGNORECASE)


def read_recordings(
    paths: Paths, channel: Choice = None, accents: Iterable[str | None] = ()
) -> tuple[list[Utterance], dict[str, int]]:
    """The rows of folders, recordings and manifests, without any text, and the sample rates that were seen."""
    measured, named = _Measurer(channel), {accent_key(accent or ""): accent for accent in accents}
    listings = [listing for name in paths for listing in _for_learning(read_listings(Path(name), measured))]
    return distinct(_with_accent(_target_rows(each, channel), each.path, named) for each in listings), measured.rates


class Section(NamedTuple):
    """About a minute of a recording, or all of a shorter one."""

    recording: Utterance
    number: int


def pieces_of(
    recordings: Sequence[Utterance], longest: float, generator: random.Random, vad: bool
) -> Iterator[Utterance]:
    """Short clips as they are, and long ones cut at pauses a minute at a time, in random order."""
    for each in shuffled_sections(recordings, generator):
        yield from pieces_in(each, longest, vad)


def shuffled_sections(recordings: Sequence[Utterance], generator: random.Random) -> list[Section]:
    parts = [Section(recording, number) for recording in recordings for number in range(sections(recording))]
    generator.shuffle(parts)
    return parts


def pieces_in(part: Section, longest: float, vad: bool) -> list[Utterance]:
    """Silence is left out, with `vad` all that is not speech, and damage in a folder's files.

    A manifest's bad rows are the user's to mend.
    """
    recording, number = part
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
            return []
        if not is_short:
            raise InputError(f"{recording.origin}: {error}") from None
        pieces = [recording]  # for `check_audio`, which names all such rows at once
    return [recording] if pieces and is_short else pieces


def distinct(lists: Iterable[list[Utterance]]) -> list[Utterance]:
    """A clip that is named twice could be both held out and trained on."""
    return list({clip_id(u): u for rows in lists for u in rows}.values())


class Spans:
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


class _Measurer:
    """Notes each file's sample rate. After the first hours, headers are trusted: most of the rest is never heard."""

    def __init__(self, channel: Choice) -> None:
        self.rates: dict[str, int] = {}
        self._channel, self._seconds = channel, 0.0

    def __call__(self, path: Path) -> AudioInfo:
        audio = measure(path) if self._seconds < _MEASURED_SECONDS else glance_at(path)
        for each in chosen_channels(self._channel, audio.channels):
            check_bounds(Utterance(str(path), audio.seconds, channel=each), audio, as_clip=False)
        self._seconds += audio.seconds
        self.rates[str(path)] = audio.rate
        return audio


def _for_learning(listings: list[Listing]) -> list[Listing]:
    """A prepared corpus gives its training split alone, or the others could no longer judge the result."""
    judging = [each.path for each in listings if _JUDGING_SPLIT.match(each.path.stem)]
    if not judging or not any(each.path.stem.lower() == "train" for each in listings):
        return listings
    log.info("Leaving out the dev and test manifests. To use one, name it:%s", bullet_list(list(map(str, judging))))
    return [each for each in listings if each.path not in judging]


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
