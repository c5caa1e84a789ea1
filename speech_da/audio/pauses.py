"""Cuts long recordings where they are quietest, reading a minute or so at a time."""

import math
from dataclasses import replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from speech_da.audio.clips import SAMPLE_RATE, read_clip
from speech_da.manifest import Utterance

SECTION_SECONDS = 60
_SEARCH_SECONDS = 4  # either side of a section's nominal edge
_FRAME = 160
_FRAMES_A_SECOND = SAMPLE_RATE // _FRAME
_PAUSE_FRAMES = 25  # longer than the closure of a stop consonant
_SILENT_POWER = 1e-7  # 70 dB under full scale


def cut_at_pauses(recording: Utterance, max_seconds: float) -> list[Utterance]:
    """Untranscribed pieces of at most `max_seconds`, in order. Silent ones are left out."""
    return [piece for number in range(sections(recording)) for piece in cut_section(recording, number, max_seconds)]


def sections(recording: Utterance) -> int:
    """How many sections of about a minute the recording has. Each can be cut without reading the others."""
    return max(1, round(recording.duration / SECTION_SECONDS))


def section(recording: Utterance, number: int) -> Utterance:
    return part_of(recording, _edge(recording, number), _edge(recording, number + 1))


def cut_section(recording: Utterance, number: int, max_seconds: float) -> list[Utterance]:
    start, end = (_edge(recording, edge) for edge in (number, number + 1))
    power = _power(recording, start, end)
    longest = max(3, int(max_seconds * _FRAMES_A_SECOND))
    cuts = [0]
    while len(power) - cuts[-1] > longest:
        # Neither this piece nor the rest should be a scrap.
        first, last = cuts[-1] + longest // 3, min(cuts[-1] + longest, len(power) - longest // 3)
        cuts.append(first + _quietest(power[first : last + 1]))
    return [
        part_of(recording, start + first / _FRAMES_A_SECOND, min(end, start + last / _FRAMES_A_SECOND))
        for first, last in pairwise([*cuts, len(power)])
        if power[first:last].max() > _SILENT_POWER
    ]


def _edge(recording: Utterance, number: int) -> float:
    """Where section `number` starts: a pause, which the sections on both sides find alike."""
    if number in (0, sections(recording)):
        return recording.duration if number else 0.0
    start = number * SECTION_SECONDS - _SEARCH_SECONDS
    return start + _quietest(_power(recording, start, start + 2 * _SEARCH_SECONDS)) / _FRAMES_A_SECOND


def _quietest(power: NDArray[np.float64]) -> int:
    """The middle one of equally quiet frames, so that digital silence is not cut at its very edge."""
    ties = np.flatnonzero(power == power.min())
    return int(ties[len(ties) // 2])


def _power(recording: Utterance, start: float, end: float) -> NDArray[np.float64]:
    """`[frames]`, each the mean power of the quarter second around it."""
    samples = read_clip(part_of(recording, start, end))
    frames = np.pad(samples, (0, -len(samples) % _FRAME)).reshape(math.ceil(len(samples) / _FRAME), _FRAME)
    mirrored = np.pad(frames.var(axis=1, dtype=np.float64), _PAUSE_FRAMES // 2, mode="symmetric")
    return np.convolve(mirrored, np.full(_PAUSE_FRAMES, 1 / _PAUSE_FRAMES), mode="valid")


def part_of(recording: Utterance, start: float, end: float) -> Utterance:
    """Without its transcript. The times count from the row's own start."""
    offset, duration = round(recording.offset + start, 4), round(end - start, 4)
    return replace(recording, offset=offset, duration=duration, text=None, whole_file=False)
