"""Where the sound of a review's clip is now. The folder and the audio may each have moved since it was queued."""

import hashlib
import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from speech_da.audio.identity import SOUND_ID, sound_id
from speech_da.errors import InputError
from speech_da.manifest import Utterance

REVIEW_ID, _FROM_FOLDER = "review_id", "audio_from_folder"  # keys of `Utterance.extra`


def review_id(row: Utterance) -> str:
    """Its name in the history and the sheets: the `clip_id` that it was queued with."""
    return str((row.extra or {}).get(REVIEW_ID) or path_id(row))


def path_id(row: Utterance) -> str:
    """Format 1 stored no ids, and named clips so. They keep that name, since their sheets may still be out."""
    key = f"{os.path.abspath(row.audio_filepath)}|{row.channel}|{row.offset:.3f}|{row.duration:.3f}"  # noqa: PTH100
    return hashlib.sha256(os.fsencode(key)).hexdigest()[:16]


def with_extra(row: Utterance, **fields: object) -> Utterance:
    return replace(row, extra={**(row.extra or {}), **fields})


def stored_sound(row: Utterance) -> str | None:
    return (row.extra or {}).get(SOUND_ID)


def recorded_at(path: str, row: Utterance, folder: Path) -> Utterance:
    """With all that finds its recording again: the path, the way there from the review's folder, and the sound."""
    row = replace(row, audio_filepath=os.path.abspath(path))  # noqa: PTH100
    with suppress(ValueError):  # on another drive
        row = with_extra(row, **{_FROM_FOLDER: Path(os.path.relpath(row.audio_filepath, folder)).as_posix()})
    return with_extra(row, **{SOUND_ID: sound_id(row)})


def sound_at(path: str) -> str | None:
    with suppress(InputError):
        return sound_id(Utterance(path, 0.0)) if os.path.isfile(path) else None  # noqa: PTH113
    return None


def found(row: Utterance, folder: Path) -> Utterance | None:
    """Where it was, or where it would be had it moved with the folder. Another sound under its name does not count."""
    beside = os.path.normpath(folder.absolute() / str((row.extra or {}).get(_FROM_FOLDER, "")))
    for path in (row.audio_filepath, beside):
        if (sound := sound_at(path)) and stored_sound(row) in (None, sound):
            return replace(row, audio_filepath=path)
    return None


def known_by_sound(row: Utterance, folder: Path) -> Utterance:
    """So that `sound_id` is that of the recording that was queued, whether or not it is at hand."""
    if here := found(row, folder):
        return here
    path = row.audio_filepath + " (since replaced)" * os.path.lexists(row.audio_filepath)
    sound = stored_sound(row) or path_id(Utterance(row.audio_filepath, 0.0))
    return with_extra(replace(row, audio_filepath=path), **{SOUND_ID: sound})


def from_clip_file(row: Utterance, path: Path) -> Utterance:
    """`row` is `known_by_sound`. Without a speaker, its recording stands for one, as it would have."""
    return replace(row, audio_filepath=str(path), offset=0.0, channel=None, speaker=row.speaker or sound_id(row))
