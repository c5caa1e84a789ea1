"""When a caller's turn starts and ends, whatever the model is given to hear."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from speech_da.audio.arrays import Pieces
from speech_da.audio.clips import SAMPLE_RATE, Samples
from speech_da.audio.voice_activity import FRAME, LiveDetector
from speech_da.serving.events import TurnDetection

_FRAME_SECONDS = FRAME / SAMPLE_RATE
_SURE_FRAMES = 3  # start a turn, which a click must not
_LATE_SECONDS = 0.4  # the detector may be, on a soft onset
_HYSTERESIS = 0.6  # of the threshold, down to which speech goes on
_QUIET, _FLOOR_RISE, _LOUD = 1e-5, 1.01, 10  # a frame is loud at 10 dB over a floor that creeps up to the noise


class Edge(NamedTuple):
    is_start: bool
    seconds: float


class Turns:
    """With `by_level`, any loud sound is speech: under --no-vad, the detector is not trusted to find it all."""

    def __init__(self, by_level: bool) -> None:
        self._by_level, self._detector, self._floor = by_level, LiveDetector(), _QUIET
        self._rate, self._pieces, self._left = 0, Pieces(SAMPLE_RATE, None), np.zeros(0, np.float32)
        self._first, self._last, self._sure = 0.0, -math.inf, 0

    def hear(self, audio: bytes | Samples, rate: int, until: float, settings: TurnDetection) -> Iterator[Edge]:
        """`until` is the session's time at the audio's end."""
        if rate != self._rate:
            self._rate, self._pieces = rate, Pieces(rate, None)
        self._left = np.concatenate([self._left, self._pieces.convert(audio)])
        while len(self._left) >= FRAME:
            frame, self._left = self._left[:FRAME], self._left[FRAME:]
            now, was_on = until - len(self._left) / SAMPLE_RATE, self._sure >= _SURE_FRAMES
            if (probability := self._probability(frame)) > _HYSTERESIS * settings.threshold:
                if now - self._last > _LATE_SECONDS and not was_on:
                    self._first, self._sure = now - _FRAME_SECONDS, 0
                self._last, self._sure = now, self._sure + (probability > settings.threshold)
                if self._sure >= _SURE_FRAMES and not was_on:
                    yield Edge(True, self._first - max(_LATE_SECONDS, settings.prefix_padding_ms / 1000))
            elif was_on and now - self._last >= settings.silence_seconds:
                self.end()
                yield Edge(False, now)

    def end(self) -> None:
        """Any speech after this is a new turn."""
        self._last, self._sure = -math.inf, 0

    def _probability(self, frame: Samples) -> float:
        power = float(frame.var())
        self._floor = max(_QUIET, min(power, self._floor * _FLOOR_RISE))
        return max(self._detector.probability(frame), self._by_level and power > _LOUD * self._floor)
