"""The rows that a user's options name, checked. Untranscribed audio is listed here, and read only when it is drawn."""

import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from speech_da.adaptation.aligning import without_heard
from speech_da.adaptation.request import Paths, Request
from speech_da.alignment import read_transcribed
from speech_da.audio.channels import Choice, chosen_channels, count_channels, on_channel, parse_channel
from speech_da.audio.clips import check_audio, check_bounds
from speech_da.audio.files import AudioInfo, glance_at, measure
from speech_da.audio.identity import Speech, clip_id, sound_id
from speech_da.audio.listings import Listing, read_listings
from speech_da.audio.splitting import apart_from
from speech_da.errors import InputError, bullet_list, raise_problems
from speech_da.files import visible_files
from speech_da.manifest import (
    Utterance,
    accent_key,
    default_accent,
    read_with_accent,
    require_transcripts,
    scan_manifest,
    seconds,
)

log = logging.getLogger(__name__)

TRAINED_ON = "trained-on.jsonl"
_MEASURED_SECONDS = 3 * 3600
_RECORDING_SECONDS = 60
_SPARE_SECONDS = 15 * 60  # of transcripts, from which a fifth can go to judging although there is other audio
_JUDGING_SPLIT = re.compile("(dev|test)(?![a-z])", re.IGNORECASE)


@dataclass(frozen=True)
class Given:
    """Target rows have lost their text. `set_aside` is what reviews keep for judging, checked or not."""

    target: Sequence[Utterance] = ()
    labelled: Sequence[Utterance] = ()
    source: Sequence[Utterance] = ()
    dev: Sequence[Utterance] = ()
    set_aside: Sequence[Utterance] = ()

    @property
    def is_judged_by_transcripts(self) -> bool:
        if self.dev:
            return any(u.text is not None for u in self.dev)
        return not self.target or seconds(u for u in self.labelled if not u.model_labelled) >= _SPARE_SECONDS


def read_given(request: Request, learned: Speech) -> Given:
    """`learned` is what the starting model was trained on, which cannot judge what is made from it."""
    if not (request.target or request.labelled or request.text):
        raise InputError("There is nothing to adapt to. Pass --target (audio), --labelled (transcripts) or --text.")
    channel = parse_channel(request.channel)
    labelled, checked_aside, set_aside = _read_labelled(request.labelled)
    if not (request.target or labelled or request.text):
        raise InputError("--labelled holds only clips that `review` set aside. Correct more clips, or pass --target.")
    # A teacher's manifest keeps the rows whose labels it dropped.
    labelled = on_channel([u for u in labelled if u.text is not None or not u.model_labelled], channel)
    source = [u for path in request.source if not _is_empty_record(Path(path)) for u in read_with_accent(path)]
    dev = on_channel([*(u for path in request.dev for u in read_transcribed(path)), *checked_aside], channel)
    require_transcripts(labelled, "--labelled")
    require_transcripts(source, "--source")
    if any(u.text is not None for u in dev):
        require_transcripts(dev, "--dev")
    check_audio(source)
    check_audio(labelled + dev, as_clips=False)
    dev = list({clip_id(u): u for u in dev}.values())
    if not (unheard := apart_from(learned, dev)) and request.dev:
        raise InputError(f"--dev: {request.model} was trained on all of it, so it cannot judge. Name other speech.")
    if left_out := len(dev) - len(unheard):
        log.warning("%d clips will not judge: %s was trained on them or their speakers.", left_out, request.model)
    target = read_recordings(request.target, channel, {u.accent for u in labelled})
    # What aligning leaves out of a typed recording is little, and unusual.
    target = _without(target, [u for u in labelled if u.duration > _RECORDING_SECONDS and _is_whole(u)])
    target, labelled, source = (list(map(without_heard, rows)) for rows in (target, labelled, source))
    return Given(target, labelled, source, unheard, set_aside)


def read_recordings(paths: Paths, channel: Choice = None, accents: Iterable[str | None] = ()) -> list[Utterance]:
    """The rows of folders, recordings and manifests, without any text."""
    measured, named = _Measurer(channel), {accent_key(accent or ""): accent for accent in accents}
    listings = [listing for name in paths for listing in _for_learning(Path(name), measured)]
    rows = (u for each in listings for u in _with_accent(_target_rows(each, channel), each.path, named))
    return list(dict.fromkeys(rows))


def _is_whole(row: Utterance) -> bool:
    return not row.offset and row.channel is None and row.duration > glance_at(row.audio_filepath).seconds - 1


def _is_empty_record(path: Path) -> bool:
    """A run that kept its starting model learned from nothing, and leaves nothing to replay."""
    return path.name == TRAINED_ON and path.is_file() and not path.stat().st_size


def _read_labelled(paths: Paths) -> tuple[list[Utterance], list[Utterance], list[Utterance]]:
    """From manifests and reviews: the rows to train on, the checked ones that were set aside, and all set aside."""
    from speech_da.data_prep.formats.review import is_review, is_set_aside, read_review

    rows, checked, set_aside = (list[Utterance]() for _ in range(3))
    review: Sequence[list[Utterance]]
    for path in paths:
        if is_review(path):
            review = read_review(path)
        else:
            aside = list(filter(is_set_aside, listed := read_transcribed(path)))
            review = [u for u in listed if not is_set_aside(u)], [u for u in aside if not u.model_labelled], aside
        for part, found in zip((rows, checked, set_aside), review, strict=True):
            part += found
    return rows, checked, set_aside


class _Measurer:
    """After the first hours, headers are trusted: most of the rest is never heard."""

    def __init__(self, channel: Choice) -> None:
        self._channel, self._seconds = channel, 0.0

    def __call__(self, path: Path) -> AudioInfo:
        audio = measure(path) if self._seconds < _MEASURED_SECONDS else glance_at(path)
        for each in chosen_channels(self._channel, audio.channels):
            check_bounds(Utterance(str(path), audio.seconds, channel=each), audio, as_clip=False)
        self._seconds += audio.seconds
        return audio


def _for_learning(path: Path, measured: _Measurer) -> list[Listing]:
    """A folder gives nothing that its dev and test manifests name, or they could no longer judge the result."""
    judging = [file for file in visible_files(path) if file.suffix == ".jsonl" and _JUDGING_SPLIT.match(file.stem)]
    if judging:
        log.info("Leaving out what these list. To use one, name it:%s", bullet_list(list(map(str, judging))))
    is_corpus = any(path.glob("[!.]*/train.jsonl")) if judging else False
    listings = [each for each in read_listings(path, measured, is_corpus) if each.path not in judging]
    reserved = [u for file in judging for u in scan_manifest(file)[0]]
    listings = [each if each.is_manifest else each._replace(rows=_without(each.rows, reserved)) for each in listings]
    if judging and not any(each.rows or each.problems for each in listings):
        raise InputError(
            f"{path}: its dev and test manifests list all of its audio. Name a train.jsonl, or other audio."
        )
    return listings


def _without(rows: Sequence[Utterance], others: Iterable[Utterance]) -> list[Utterance]:
    """Less the recordings of `others`. A copy is as long as its original, so few files need to be read."""
    sounds, lengths = set[str](), set[int]()
    for row in {u.audio_filepath: u for u in others}.values():
        with suppress(InputError):  # audio that is not there has no copy
            sounds.add(sound_id(row))
            lengths |= {round(glance_at(row.audio_filepath).seconds), round(measure(row.audio_filepath).seconds)}
    return [u for u in rows if round(u.duration) not in lengths or sound_id(u) not in sounds]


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
