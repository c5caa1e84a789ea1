"""Holding each clip against its audio: its true duration, its channel, and whether it is listed twice."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from speech_da.audio.clips import check_bounds
from speech_da.audio.files import DURATION_SLACK_SECONDS, AudioInfo, in_threads, measure
from speech_da.data_prep.clips import Clip, Reading
from speech_da.errors import InputError
from speech_da.terminal import progress_bar

log = logging.getLogger(__name__)

Channels = Literal["mix", "split"] | int


def measure_clips(
    clips: Sequence[Clip], channels: Channels | None, reading: Reading, any_length: bool = False
) -> list[Clip]:
    """The clips whose audio is sound, each once. The others are added to `reading.problems`."""
    by_file = defaultdict(list)
    for clip in clips:
        by_file[clip.audio].append(clip)
    measured: list[Clip] = []
    mixed = repeats = 0
    with progress_bar() as bar:
        results = bar.track(in_threads(_measure_file, by_file), len(by_file), description="Reading audio")
        for audio, of_file in zip(results, by_file.values(), strict=True):
            if isinstance(audio, str):
                reading.problems += [f"{clip.origin}: {audio}" for clip in of_file]
                continue
            mixed += audio.channels > 1 and any(clip.channel is None for clip in of_file)
            distinct: dict[tuple[float, float, int | None], Clip] = {}
            for clip in of_file:
                with reading.row(clip.origin):
                    _require_unicode(clip)
                    for each in _by_channel(clip, audio, channels):
                        _fit(each, audio, any_length)
                        first = distinct.setdefault((each.offset or 0, each.duration, each.channel), each)
                        if first is not each:
                            _check_repeat(each, first)
                            repeats += 1
            measured += distinct.values()
    if repeats:
        log.warning("%d rows repeat an earlier row exactly. Each clip is kept once.", repeats)
    if mixed and channels is None:
        log.warning("%d files have several channels, which will be mixed. --channels splits them or picks one.", mixed)
    return measured


def _measure_file(path: str) -> AudioInfo | str:
    try:
        return measure(path)
    except InputError as error:
        return str(error)


def _require_unicode(clip: Clip) -> None:
    try:
        f"{clip.audio}{clip.text}{clip.speaker}{clip.accent}".encode()
    except UnicodeEncodeError:
        raise InputError(
            "a name or text here is not valid UTF-8, which a manifest needs. Rename or retype it."
        ) from None


def _by_channel(clip: Clip, audio: AudioInfo, channels: Channels | None) -> list[Clip]:
    if clip.channel is not None or audio.channels == 1 or channels in (None, "mix"):
        return [clip]
    if channels != "split":
        return [replace(clip, channel=channels)]
    if clip.text is not None:
        raise InputError(
            f"{clip.audio}: has {audio.channels} channels but one transcript, so it cannot be split. Pick one with "
            "--channels, or list each channel with its own text in a table."
        )
    return [replace(clip, channel=channel) for channel in range(audio.channels)]


def _fit(clip: Clip, audio: AudioInfo, any_length: bool) -> None:
    """A stated duration stands only for a part of the file."""
    clip.file_seconds = audio.seconds
    left = audio.seconds - (clip.offset or 0)
    clip.duration = clip.duration or max(left, 0)
    check_bounds(clip.utterance(), audio, as_clip=not any_length)
    if clip.duration > left or (clip.offset is None and clip.duration > left - DURATION_SLACK_SECONDS):
        clip.duration = left
    clip.duration = round(clip.duration, 6)
    if clip.duration * audio.rate < 1:
        raise InputError(f"{clip.audio}: the clip is shorter than one sample. Correct its times.")


def _check_repeat(clip: Clip, first: Clip) -> None:
    if differs := [key for key in ("text", "speaker", "accent", "split") if getattr(clip, key) != getattr(first, key)]:
        raise InputError(
            f"{clip.audio}: the same audio is on {first.origin}, with another {differs[0]}. "
            "Keep one, or give each its start and end."
        )
