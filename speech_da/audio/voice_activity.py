"""Where a recording holds speech, by Silero VAD. The only file that imports it."""

import copy
import math
from collections.abc import Iterator
from functools import cache
from itertools import chain, pairwise
from typing import Any

from speech_da.audio.clips import SAMPLE_RATE, Samples, read_clip
from speech_da.audio.pauses import part_of
from speech_da.manifest import Utterance

FRAME = 512  # samples for each of the detector's probabilities
_BLOCK_SECONDS = 32  # a whole number of frames
_POSSIBLE, _SURE = 0.3, 0.6  # a stretch runs while speech is possible, and needs a syllable's worth of sure frames
_SURE_FRAMES = 3
_MARGIN_SECONDS = 0.4  # the detector is late on soft onsets
_PAUSE_SECONDS = 2 * _MARGIN_SECONDS  # a shorter silence is part of the speech around it


class _Stretches:
    """Joins frames into stretches of speech. Each is a start and an end, in seconds."""

    def __init__(self) -> None:
        self._first, self._last, self._sure = 0.0, -math.inf, 0

    @property
    def current(self) -> tuple[float, float] | None:
        is_speech = self._sure >= _SURE_FRAMES
        return (max(0, self._first - _MARGIN_SECONDS), self._last + _MARGIN_SECONDS) if is_speech else None

    def add(self, time: float, probability: float) -> tuple[float, float] | None:
        """Takes the next frame's middle, and returns any stretch that is now over."""
        ended = None
        if time - self._last > _PAUSE_SECONDS:
            ended, self._first, self._sure = self.current, time, 0
        if probability > _POSSIBLE:
            self._last, self._sure = time, self._sure + (probability > _SURE)
        return ended


def stretches_of_speech(recording: Utterance) -> Iterator[Utterance]:
    """Untranscribed parts of the recording, in order and without overlap, found half a minute at a time."""
    stretches = _Stretches()
    for time, probability in chain(_probabilities(recording), [(math.inf, 0.0)]):
        if ended := stretches.add(time, probability):
            yield part_of(recording, ended[0], min(recording.duration, ended[1]))


class LiveDetector:
    """Finds the same stretches a frame at a time. Each is a start and an end, in samples."""

    def __init__(self) -> None:
        self._detector = copy.copy(_detector(sequence=False))  # with a state of its own, and the same network
        self._stretches, self._position = _Stretches(), 0

    @property
    def speech(self) -> tuple[int, int] | None:
        """The stretch that is under way. Its end may yet move, and may lie ahead."""
        return _in_samples(self._stretches.current)

    def hear(self, frame: Samples) -> tuple[int, int] | None:
        """Takes the next `[FRAME]`, and returns any stretch that is now over."""
        probability = self.probability(frame)
        return _in_samples(self._stretches.add((self._position - FRAME / 2) / SAMPLE_RATE, probability))

    def probability(self, frame: Samples) -> float:
        """That the next `[FRAME]` is speech."""
        import torch

        if self._position % (_BLOCK_SECONDS * SAMPLE_RATE) == 0:
            self._detector.reset_states()
        self._position += FRAME
        return float(self._detector(torch.from_numpy(frame)[None], SAMPLE_RATE))


def _in_samples(stretch: tuple[float, float] | None) -> tuple[int, int] | None:
    return stretch and (round(stretch[0] * SAMPLE_RATE), round(stretch[1] * SAMPLE_RATE))


def _probabilities(recording: Utterance) -> Iterator[tuple[float, float]]:
    """The middle of each frame, in seconds from the recording's start, and the probability that it is speech."""
    blocks = max(1, round(recording.duration / _BLOCK_SECONDS))
    for start, end in pairwise([*range(0, blocks * _BLOCK_SECONDS, _BLOCK_SECONDS), recording.duration]):
        probabilities = _detector().audio_forward(read_clip(part_of(recording, start, end)), SAMPLE_RATE).tolist()
        yield from ((start + (n + 0.5) * FRAME / SAMPLE_RATE, p) for n, p in enumerate(probabilities))


@cache
def _detector(sequence: bool = True) -> Any:
    """With `sequence` it takes many frames in a call, which is several times as fast, and keeps no state after it."""
    import torch

    threads = torch.get_num_threads()
    import silero_vad

    torch.set_num_threads(threads)  # importing it leaves the whole process with one
    return silero_vad.load_silero_vad(onnx=True, sequence=sequence)
