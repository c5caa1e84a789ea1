"""Where a recording holds speech, by Silero VAD. The only file that imports it."""

import math
import threading
import warnings
from collections.abc import Iterator
from functools import cache
from itertools import chain, pairwise
from typing import Any

import numpy as np

from speech_da.audio.clips import SAMPLE_RATE, read_clip
from speech_da.audio.pauses import part_of
from speech_da.manifest import Utterance

_FRAME = 512  # samples for each of the detector's probabilities
_BLOCK_SECONDS = 32  # a whole number of frames
_POSSIBLE, _SURE = 0.3, 0.6  # a stretch runs while speech is possible, and needs a syllable's worth of sure frames
_SURE_FRAMES = 3
_MARGIN_SECONDS = 0.4  # the detector is late on soft onsets
_PAUSE_SECONDS = 2 * _MARGIN_SECONDS  # a shorter silence is part of the speech around it
_IN_USE = threading.Lock()  # the detector keeps a state from frame to frame


def stretches_of_speech(recording: Utterance) -> Iterator[Utterance]:
    """Untranscribed parts of the recording, in order and without overlap, found half a minute at a time."""
    first, last, sure = 0.0, -math.inf, 0
    for time, probability in chain(_possible_speech(recording), [(math.inf, 0.0)]):
        if time - last > _PAUSE_SECONDS:
            if sure >= _SURE_FRAMES:
                start, end = max(0, first - _MARGIN_SECONDS), min(recording.duration, last + _MARGIN_SECONDS)
                yield part_of(recording, start, end)
            first, sure = time, 0
        last, sure = time, sure + (probability > _SURE)


def _possible_speech(recording: Utterance) -> Iterator[tuple[float, float]]:
    """The middle of each such frame, in seconds from the recording's start, and its probability."""
    import torch

    blocks = max(1, round(recording.duration / _BLOCK_SECONDS))
    for start, end in pairwise([*range(0, blocks * _BLOCK_SECONDS, _BLOCK_SECONDS), recording.duration]):
        samples = read_clip(part_of(recording, start, end))
        whole_frames = torch.from_numpy(np.pad(samples, (0, -len(samples) % _FRAME)))
        with _IN_USE, torch.no_grad():
            probabilities = _detector().audio_forward(whole_frames[None], SAMPLE_RATE)[0].tolist()
        yield from ((start + (n + 0.5) * _FRAME / SAMPLE_RATE, p) for n, p in enumerate(probabilities) if p > _POSSIBLE)


@cache
def _detector() -> Any:
    import torch

    threads = torch.get_num_threads()
    with warnings.catch_warnings(action="ignore"):  # of deprecations inside the package
        import silero_vad

        torch.set_num_threads(threads)  # importing it leaves the whole process with one
        return silero_vad.load_silero_vad()
