"""Finds a review's recordings among the audio that a command names."""

import io
import logging
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import soundfile

from speech_da.audio.files import measure
from speech_da.audio.listings import read_listings
from speech_da.audio.reader import DURATION_SLACK_SECONDS
from speech_da.data_prep.formats.review import Review
from speech_da.data_prep.formats.review_audio import found, recorded_at, sound_at, stored_sound
from speech_da.errors import InputError
from speech_da.review.clip_files import as_wav

log = logging.getLogger(__name__)


def find_clips(review: Review, audio: Sequence[Path]) -> set[str]:
    """The queued clips whose recordings are in `audio`. Those that were lost are given their new place."""
    files = {row.audio_filepath: None for name in audio for each in read_listings(name, None) for row in each.rows}
    by_recording, by_name = defaultdict[str, list[str]](list), defaultdict[str, list[str]](list)
    for clip, row in review.queue.items():
        by_recording[stored_sound(row) or row.audio_filepath].append(clip)
        by_name[_parts(row.audio_filepath)[0]].append(row.audio_filepath)
    places, sounds = dict[str, str](), set(filter(None, map(stored_sound, review.queue.values())))
    for path in sorted(files, key=lambda path: _parts(path)[0] not in by_name):  # the likely ones first
        if len(places) == len(sounds):
            break
        if (sound := sound_at(path)) and sound in sounds:
            places.setdefault(sound, path)
    namesakes = [path for path in files if _parts(path)[0] in by_name]
    for old in by_recording.keys() - sounds:
        if (new := _namesake(old, namesakes)) and _fits(new, by_recording[old], review):
            places[old] = new
    clips = {clip: path for recording, path in places.items() for clip in by_recording[recording]}
    if moved := [clip for clip in clips if not found(review.queue[clip], review.folder)]:
        log.info("Found the audio of %d clips in its new place.", len(moved))
    for clip in moved:
        review.move(clip, clips[clip])
    return set(clips)


def _parts(path: str) -> list[str]:
    """From the file's name upwards, as any system wrote them."""
    return path.replace("\\", "/").split("/")[::-1]


def _namesake(old: str, paths: Sequence[str]) -> str | None:
    """Format 1 stored no sound, which leaves the one file whose path ends most like the old one."""
    for depth in range(1, len(parts := _parts(old)) + 1):
        if len(paths := [path for path in paths if _parts(path)[:depth] == parts[:depth]]) < 2:
            break
    return paths[0] if len(paths) == 1 else None


def _fits(path: str, clips: Sequence[str], review: Review) -> bool:
    """Whether it has the length that the clips need, and the sound of any that has a file."""
    with suppress(InputError, ValueError, soundfile.LibsndfileError):
        length = measure(Path(path)).seconds
        for clip in clips:
            row = recorded_at(path, review.queue[clip], review.folder)
            spare = length - row.offset - row.duration
            if spare < -DURATION_SLACK_SECONDS or (row.whole_file and spare > DURATION_SLACK_SECONDS):
                return False
            if (file := review.clip_file(clip)).exists():
                then, now = (soundfile.read(each)[0] for each in (file, io.BytesIO(as_wav(row))))
                if not np.allclose(then, now, atol=0.01):
                    return False
        return True
    return False
