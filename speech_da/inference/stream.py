"""Words from audio as it arrives.

These models hear both ways in time and keep no state, so the latest few seconds are heard again at each step. A word
is final once enough has been heard after it. Steps fall at fixed places in the audio, whatever the pieces' sizes.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from speech_da.audio.arrays import Pieces, checked_rate
from speech_da.audio.clips import SAMPLE_RATE
from speech_da.audio.reader import Samples
from speech_da.audio.voice_activity import FRAME, LiveDetector
from speech_da.errors import InputError
from speech_da.text import normalise
from speech_da.text.transcript import Word, shifted

DELAY_SECONDS, _LEAST_DELAY, _MOST_DELAY = 1.0, 0.5, 8.0

_STEP = 15_360  # 0.96 s: whole frames of 20, 30, 40 or 80 ms, so that every window has its frames in the same places
_LEAST_WINDOW = 6 * _STEP
_SURE = 0.8  # a word of lower confidence waits three times the delay
_EDGE_SECONDS = 1.0  # a model is poor this near to a window's start
_DRIFT_SECONDS = 0.35  # how far a word may move from one window to the next


def checked_delay(delay: Any, name: str = "delay") -> float:
    if delay is None:
        return DELAY_SECONDS
    if not (isinstance(delay, Real) and _LEAST_DELAY <= float(delay) <= _MOST_DELAY):
        raise InputError(f"{name} is {delay!r}. Give seconds from {_LEAST_DELAY:g} to {_MOST_DELAY:g}.")
    return float(delay)


class Stream:
    """One call or recording, from `Recognizer.stream`. Times count from its first sample.

    A model may have many streams, in any threads. One stream is for one thread at a time.
    """

    def __init__(
        self,
        hear: Callable[[Samples, float], list[Word]],
        sample_rate: int,
        delay: float | None,
        channel: int | None,
        vad: bool,
        clip_seconds: float,
    ) -> None:
        """`hear` gives the words of `[samples]` that follow so many seconds of context.

        If the detector finds no speech at all in a stream of up to `clip_seconds`, it is heard as a clip would be.
        """
        self._delay = delay = checked_delay(delay)
        self._hear, self._channel, self._pieces = hear, channel, Pieces(checked_rate(sample_rate), channel)
        self._step = _STEP * max(1, int(delay / 1.5))
        self._lookahead = delay - self._step / SAMPLE_RATE / 2
        self._window = max(_LEAST_WINDOW, _STEP * round(3 * delay * SAMPLE_RATE / _STEP))
        self._detector = LiveDetector() if vad else None
        self._clip_samples = clip_seconds * SAMPLE_RATE
        # Places are counted in samples from the stream's start.
        self._audio, self._audio_start, self._position = np.zeros(0, np.float32), 0, 0
        self._speech_start: int | None = None
        self._next_end = 0
        self._last: Word | None = None  # of the final words
        self._cut_seconds = 0.0  # where a word was last cut off; what comes before is only context
        self._unsettled: list[Word] = []
        self._is_finished = False

    @property
    def in_speech(self) -> bool:
        """False in a pause, when all that was said is final."""
        return self._speech_start is not None

    def feed(self, samples: Any) -> list[Word]:
        """Takes an array, a tensor or the bytes of 16-bit mono samples. Returns the words that have become final."""
        if self._is_finished:
            raise InputError("This stream is finished. Start another with model.stream().")
        return self._take(self._pieces.convert(samples))

    def unsettled(self) -> list[Word]:
        """The words after the final ones, as of the latest step. They may still change."""
        return list(self._unsettled)

    def finish(self) -> list[Word]:
        """Ends the stream, and returns the words that are left."""
        if self._is_finished:
            return []
        self._is_finished = True
        words = self._take(self._pieces.rest())
        end = self._audio_start + len(self._audio)
        if self.in_speech:
            speech = self._detector and self._detector.speech
            words += self._end_speech(min(end, speech[1]) if speech else end)
        elif 0 < end <= self._clip_samples:
            words += self._settled(self._words_between(0, end))
        self._audio = self._audio[:0].copy()
        return words

    def _take(self, samples: Samples) -> list[Word]:
        self._audio, words = np.concatenate([self._audio, samples]), []
        while len(frame := self._between(self._position, self._position + FRAME)) == FRAME:
            self._position += FRAME
            if self._detector and (ended := self._detector.hear(frame)):
                words += self._end_speech(ended[1])
            if speech := self._detector.speech if self._detector else (0, self._position):
                words += self._follow_speech(*speech)
        needed = self._window_start() if self.in_speech else max(0, self._position - self._window)
        if self._position > self._clip_samples and needed > self._audio_start:
            self._audio, self._audio_start = self._audio[needed - self._audio_start :].copy(), needed
        return words

    def _follow_speech(self, start: int, end: int) -> list[Word]:
        if self._speech_start is None:
            self._speech_start, self._clip_samples = max(start, self._position - self._window), 0
            self._next_end = self._speech_start + self._step
        words = []
        while self._next_end <= min(end, self._position):
            heard, now = self._words_between(self._window_start(), self._next_end), self._next_end / SAMPLE_RATE
            self._next_end += self._step
            count = self._count_final(heard, now)
            words += self._settled(heard[:count], heard[count:])
        return words

    def _count_final(self, words: Sequence[Word], now: float) -> int:
        """Most errors of a short delay are in words that the model doubts, or that nothing follows yet. These wait."""
        leaving = self._reliable_from(self._window_start())
        for count, word in enumerate(words):
            is_sure = word.confidence >= _SURE and count + 1 < len(words)
            if word.start >= leaving and word.end > now - self._lookahead - (0 if is_sure else 2 * self._delay):
                return count
            if word.end > now - self._lookahead:  # too long for a window, as in a script without spaces
                self._cut_seconds = word.end
        return len(words)

    def _end_speech(self, end: int) -> list[Word]:
        words = self._settled(self._words_between(self._window_start(), end))
        self._speech_start = self._last = None
        return words

    def _settled(self, final: list[Word], unsettled: Sequence[Word] = ()) -> list[Word]:
        self._last, self._unsettled = final[-1] if final else self._last, list(unsettled)
        return final

    def _window_start(self) -> int:
        return max(self._speech_start or 0, self._next_end - self._window)

    def _reliable_from(self, window_start: int) -> float:
        return window_start / SAMPLE_RATE + _EDGE_SECONDS if window_start > (self._speech_start or 0) else 0.0

    def _between(self, start: int, end: int) -> Samples:
        return self._audio[start - self._audio_start : end - self._audio_start]

    def _words_between(self, start: int, end: int) -> list[Word]:
        """Those that follow the final ones."""
        offset, now = start / SAMPLE_RATE, end / SAMPLE_RATE
        words = shifted(self._hear(self._between(start, end), max(0.0, self._cut_seconds - offset)), offset)
        words = [replace(word, end=min(word.end, round(now, 3)), channel=self._channel) for word in words]
        words = [word for word in words if word.end > self._reliable_from(start) - _DRIFT_SECONDS]
        if not (last := self._last):
            return words
        following = words if last.end <= self._cut_seconds else _after(last, words)
        return [replace(word, start=max(word.start, last.end), end=max(word.end, last.end)) for word in following]


def _after(last: Word, words: Sequence[Word]) -> list[Word]:
    """A new window may move a word by a frame or two, so `last` is looked for by its text before its time."""
    again = [
        (drift, place)
        for place, word in enumerate(words)
        if (drift := abs(word.start - last.start)) < _DRIFT_SECONDS and normalise(word.text) == normalise(last.text)
    ]
    if again:
        return list(words[min(again)[1] + 1 :])
    return [word for word in words if (word.start + word.end) / 2 > last.end]
