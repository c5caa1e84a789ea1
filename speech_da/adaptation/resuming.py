"""A stopped run goes on with the clips that it began with, wherever they now lie and whatever has joined them."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path

from speech_da import checkpoint
from speech_da.about import About
from speech_da.adaptation.aligning import ALIGNED, transcript_digest
from speech_da.adaptation.inputs import TRAINED_ON, Given
from speech_da.adaptation.segment import SEGMENTS, Clips
from speech_da.adaptation.voices import is_unnamed
from speech_da.audio.identity import SOUND_ID, Speech, sound_id
from speech_da.config import Recipe, load_recipe
from speech_da.errors import InputError
from speech_da.manifest import Utterance, read_manifest
from speech_da.training.folder import RECIPE

log = logging.getLogger(__name__)

# The options in which a clip of each use may have been given.
_OPTIONS = {"target": ["target"], "held_out": ["dev", "target"], "labelled": ["labelled"], "dev": ["dev", "labelled"]}
_OPTIONS |= {"source": ["source"], "source_dev": ["source"]}


def begun_as(folder: Path) -> About | None:
    """What the run's `last.ckpt` says, if it has taken a step."""
    path = folder / checkpoint.LAST
    return checkpoint.about_in(checkpoint.read_checkpoint(path)) if path.exists() else None


def stored_clips(folder: Path, given: Given, recipe: Recipe, begun: About | None) -> Clips | None:
    """None if they are to be chosen anew, which a run that has taken no step is free to do."""
    if begun and not begun.learned:
        return _of_earlier_release(folder, given)
    if not (folder / SEGMENTS).exists() or not (begun or _choosing(load_recipe(folder / RECIPE)) == _choosing(recipe)):
        return None
    try:
        clips = _found_again(folder, read_manifest(folder / SEGMENTS), given, list(vars(Clips())))
    except InputError:
        if begun:
            raise
        return None
    log.info("Going on with the clips in %s. Any audio that has been added is left for a later run.", folder / SEGMENTS)
    return clips


def _choosing(recipe: Recipe) -> object:
    return recipe.seed, recipe.adapt, recipe.selection.rule, recipe.data.max_seconds, recipe.adapts, recipe.pooling


def _found_again(folder: Path, stored: Sequence[Utterance], given: Given, uses: Sequence[str]) -> Clips:
    finders = {option: _Finder(getattr(given, option)) for option in ("target", "labelled", "source", "dev")}
    found, used = defaultdict[str, list[Utterance]](list), set[str]()
    for clip in stored:
        if (use := (clip.extra or {}).get("use", "")) not in uses:
            continue
        places = ((option, row) for option in _OPTIONS[use] for row in finders[option].rows_holding(clip))
        option, row = next(places, ("", None))
        note = (clip.extra or {}).get(ALIGNED)
        if not row or not (row.text == clip.text or (note and note["digest"] == transcript_digest(row))):
            change = "has another transcript" if row else f"is not in --{' or --'.join(_OPTIONS[use])}"
            raise InputError(
                f"{folder} was started on {clip.name}, which now {change}. Restore it, or use another --out."
            )
        used.add(option)
        part = replace(row, offset=clip.offset, duration=clip.duration, whole_file=clip.whole_file)
        part = replace(part, speaker=clip.speaker) if is_unnamed(row) else part
        found[use].append(replace(clip, audio_filepath=row.audio_filepath, accent=row.accent) if note else part)
    for option in {"labelled", "source", "dev"}.intersection(uses) - used:
        if getattr(given, option):
            raise InputError(f"{folder} was started without this --{option}. Leave it out, or use another --out.")
    return Clips(**found)


class _Finder:
    """Looks under a clip's own path first, then under its file's name, and only then reads all the other files."""

    def __init__(self, rows: Sequence[Utterance]) -> None:
        self._rows, self._by_place = rows, defaultdict[str, list[Utterance]](list)
        for row in rows:
            path = Path(row.audio_filepath).absolute()
            self._by_place[str(path)].append(row)
            self._by_place[path.name].append(row)

    def rows_holding(self, clip: Utterance) -> Iterator[Utterance]:
        sound, path = (clip.extra or {}).get(SOUND_ID) or sound_id(clip), Path(clip.audio_filepath)
        for row in chain(self._by_place[str(path)], self._by_place[path.name], self._rows):
            ends = row.offset + row.duration - clip.offset - clip.duration
            # A clip's transcript fits its own stretch alone. Any other row may have been cut.
            fits = row.offset < clip.offset + 0.01 and ends > -0.5
            if clip.text is not None and ALIGNED not in (clip.extra or {}):
                fits = (row.offset, row.duration) == (clip.offset, clip.duration)
            with suppress(InputError):  # a new file that is damaged holds no clip of ours
                if fits and row.channel == clip.channel and sound_id(row) == sound:
                    yield row


def _of_earlier_release(folder: Path, given: Given) -> Clips | None:
    """It listed only untranscribed clips in `segments.jsonl`, and transcribed ones in `trained-on.jsonl`."""
    listed, lessons = (
        read_manifest(path) if path.exists() else [] for path in (folder / SEGMENTS, folder / TRAINED_ON)
    )
    if not listed and not lessons:
        return None
    clips, trained = _found_again(folder, listed, given, ["target", "held_out"]), Speech(lessons)
    labelled = [u for u in given.labelled if u in trained]
    dev = [u for u in given.dev if u.text is not None]
    if not dev and not clips.held_out:
        dev = [u for u in given.labelled if u not in trained]
    return replace(clips, labelled=labelled, source=given.source, dev=dev)
