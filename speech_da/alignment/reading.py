"""Transcribed rows from whatever a user names: a manifest, a folder of typed-up recordings, or one recording."""

import logging
import os
from dataclasses import replace
from pathlib import Path

from speech_da.alignment.tokens import inaudible_places
from speech_da.audio.listings import Listing, is_audio, read_listings
from speech_da.data_prep.clips import Clip, Reading
from speech_da.data_prep.formats.folder import clips_among, may_be_transcript, name_key
from speech_da.data_prep.measuring import measure_clips
from speech_da.errors import InputError, bullet_list, raise_problems
from speech_da.files import visible_files
from speech_da.manifest import Utterance, default_accent, is_manifest
from speech_da.typed import Turn, sole_speaker, spoken, turns, turns_by_row

log = logging.getLogger(__name__)

MANIFEST, LEFT_OUT = "labelled.jsonl", "left-out.txt"  # what `align` writes
TYPED_KEYS = _TURNS, _INAUDIBLE = "turns", "inaudible"
_REMEDY = "Put a .txt, .docx, .srt or .vtt file of the same name beside each recording."


def read_transcribed(path: str | os.PathLike[str]) -> list[Utterance]:
    """A manifest's rows, a row for each typed recording, or one for each cue of a recording's subtitles.

    A typed recording's `origin` is its transcript. Its `extra` holds its `turns`, each with a `speaker` and a `text`,
    and where in the row's text each `inaudible` mark starts and ends.
    """
    listing = scan_transcribed(Path(path))
    raise_problems(listing.problems)
    return listing.rows


def scan_transcribed(path: Path, keep_untranscribed: bool = False) -> Listing:
    """The good rows, and a message for each of the others."""
    if not os.path.exists(path):  # noqa: PTH110 (Path's own test raises on a name that is too long)
        raise InputError(f"{path}: cannot be read (no such file or folder). Check the path.")
    if is_manifest(path):
        return _manifest(path)
    folder, files = path if path.is_dir() else path.parent, _files_of(path)
    if not (audio := list(filter(is_audio, files))) and path / MANIFEST in files:
        return _manifest(path / MANIFEST)
    if not audio:
        raise InputError(f"{path}: is no recording or manifest, and holds no recordings. {_REMEDY}")
    reading = Reading(folder, layout=())
    clips = list(clips_among(folder, files, audio, reading))
    if untyped := [clip.audio for clip in clips if clip.text is None]:
        if len(untyped) == len(clips) and not (reading.problems or keep_untranscribed):
            raise InputError(f"{path}: no recording has a transcript. {_REMEDY}{bullet_list(untyped)}")
        log.warning("These recordings have no transcript, or an empty one. %s%s", _REMEDY, bullet_list(untyped, None))
    clips = [clip for clip in clips if keep_untranscribed or clip.text is not None]
    clips = measure_clips(clips, "mix", reading, any_length=True)
    marked = turns_by_row([clip.text if clip.transcript else None for clip in clips])
    rows = [_row(clip, marked.get(n), folder.resolve().name) for n, clip in enumerate(clips)]
    return Listing(path, rows, reading.problems)


def is_typed_up(path: Path) -> bool:
    """Whether it is a recording, or a folder with some, that has what may be transcripts."""
    files = [] if is_manifest(path) else _files_of(path)
    return any(map(may_be_transcript, files)) and any(map(is_audio, files))


def turns_of(row: Utterance) -> list[Turn]:
    """Those that the row was read with, if its text is still theirs."""
    text, stored = " ".join((row.text or "").split()), (row.extra or {}).get(_TURNS)
    is_ours = isinstance(stored, list) and all(isinstance(t, dict) and (*t,) == Turn._fields for t in stored)
    found = [Turn(**turn) for turn in stored or ()] if is_ours else turns(row.typed or "")
    return found if spoken(found) == text else [Turn(None, text)]


def _files_of(path: Path) -> list[Path]:
    """Those in a folder, or a recording and the transcripts that are named after it."""
    if path.is_dir():
        return list(visible_files(path))
    named = (file for file in path.parent.iterdir() if name_key(file.name).startswith(f"{name_key(path.stem)}."))
    return [path, *sorted(filter(may_be_transcript, named))]


def _manifest(path: Path) -> Listing:
    [listing], accent = read_listings(path), default_accent(path)
    return listing._replace(rows=[replace(row, accent=row.accent or accent) for row in listing.rows])


def _row(clip: Clip, marked: list[Turn] | None, accent: str) -> Utterance:
    row = replace(clip.utterance(), accent=accent)
    if not (clip.transcript and clip.text):
        return row if clip.text else replace(row, origin="")
    found = [Turn(None, clip.text)] if marked is None else marked
    text = spoken(found)
    extra = {
        _TURNS: [{"speaker": turn.speaker, "text": spoken([turn])} for turn in found],
        _INAUDIBLE: list(map(list, inaudible_places(text))),
    }
    typed = None if marked is None else clip.text
    return replace(row, text=text, speaker=sole_speaker(found), origin=clip.transcript, extra=extra, typed=typed)
