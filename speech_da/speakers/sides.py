"""The channels of a call or a multitrack recording, each of which holds a speaker of its own."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from speech_da.audio.channels import count_channels
from speech_da.audio.clips import seekable
from speech_da.audio.pauses import FRAMES_A_SECOND, power_of
from speech_da.manifest import Utterance
from speech_da.text import normalise
from speech_da.text.transcript import Word

Heard = Mapping[int | None, Sequence[Word]]  # by channel

_FRAMES = FRAMES_A_SECOND // 5
_AUDIBLE = 1e-3  # of the power of loud speech
_LOUDER, _LEAST_SHARE = 4.0, 0.01  # a side is 6 dB over the others, for this share of the sound
_SAME_MOMENT = 0.3


class Sides:
    """`channels` are those to hear apart, or `[None]` where all hold the same sound, as a room's microphones do."""

    def __init__(self, recording: Utterance) -> None:
        self.channels: list[int | None] = [recording.channel]
        if recording.channel is not None or (count := count_channels(recording.audio_filepath)) == 1:
            return
        self._power = power = np.stack([_power(replace(recording, channel=channel)) for channel in range(count)])
        second, first = np.sort(power, axis=0)[-2:]
        audible = first > _AUDIBLE * np.percentile(first, 95)
        leads = np.bincount(power.argmax(axis=0)[audible & (first > _LOUDER * second)], minlength=count)
        sides = np.flatnonzero(leads > _LEAST_SHARE * audible.sum())
        if len(sides) > 1 and 2 * leads.sum() > audible.sum():
            self.channels = list(map(int, sides))

    def without_echoes(self, heard: Heard) -> Heard:
        """A microphone also picks up the others, faintly. Such words are left to the side that said them."""
        starts = {channel: [word.start for word in words] for channel, words in heard.items()}

        def is_echo(word: Word, own: int, other: int) -> bool:
            near = heard[other][slice(*(bisect_left(starts[other], word.start + s * _SAME_MOMENT) for s in (-1, 1)))]
            first, last = (int(time * FRAMES_A_SECOND) // _FRAMES for time in (word.start, word.end))
            power = self._power[:, first : last + 1].sum(axis=1)
            return power[other] > power[own] and normalise(word.text) in [normalise(each.text) for each in near]

        sides = [channel for channel in heard if channel is not None]
        if len(sides) < 2:
            return heard
        return {
            own: [word for word in heard[own] if not any(is_echo(word, own, other) for other in sides)] for own in sides
        }


def _power(recording: Utterance) -> NDArray[np.float64]:
    with seekable(recording) as audio:
        power = power_of(audio)
    return np.pad(power, (0, -len(power) % _FRAMES)).reshape(-1, _FRAMES).mean(axis=1)
