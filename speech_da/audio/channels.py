"""Which channels of a recording to hear. A call often has one speaker on each."""

import logging
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from speech_da.audio.clips import one_channel
from speech_da.audio.files import open_audio
from speech_da.errors import InputError
from speech_da.manifest import Utterance

log = logging.getLogger(__name__)

EACH = "each"
_NAMES: dict[str, int | str | None] = {"left": 0, "right": 1, "each": EACH, "mix": None}
_SAMPLE_SECONDS, _SAMPLE_ROWS = 30, 15

Choice = int | str | None


def parse_channel(choice: Choice) -> Choice:
    """A channel's number, `EACH`, or None for all of them mixed."""
    name = "mix" if choice is None else str(choice).strip().lower()
    if name.isdecimal():
        return int(name)
    if name not in _NAMES:
        raise InputError(f"--channel {choice}: give a number from 0, or left, right, each or mix.")
    return _NAMES[name]


def chosen_channels(choice: Choice, count: int) -> list[int | None]:
    """What `parse_channel`'s result means for a file of `count` channels."""
    return list(range(count)) if isinstance(choice, str) else [choice]


def count_channels(path: str | os.PathLike[str]) -> int:
    with open_audio(path, until=0) as file:
        return file.channels


def on_channel(rows: Iterable[Utterance], choice: Choice) -> list[Utterance]:
    """A numbered channel applies to the rows that name none, where their file has several."""
    count = cache(count_channels)
    return [
        replace(u, channel=choice)
        if isinstance(choice, int) and u.channel is None and count(u.audio_filepath) > 1
        else u
        for u in rows
    ]


def warn_if_rows_mix_speakers(rows: Sequence[Utterance]) -> None:
    """Listens to the first few files, and warns once."""
    paths = dict.fromkeys(u.audio_filepath for u in rows[:_SAMPLE_ROWS] if u.channel is None)
    any(map(warn_if_mixing_speakers, paths))


def warn_if_mixing_speakers(path: str | os.PathLike[str]) -> bool:
    """Warns, and says so, if the channels at the file's start hold different sounds."""
    with open_audio(path, until=_SAMPLE_SECONDS) as file:
        if file.channels == 1:
            return False
        frames = file.read(0, _SAMPLE_SECONDS)
    # Of two unrelated channels, half of the power is lost in their mean.
    if differ := bool(len(frames) and np.square(one_channel(frames)).mean() < 0.7 * np.square(frames).mean()):
        log.warning("The channels of %s differ, and are being mixed. For a call, choose with --channel.", path)
    return differ
