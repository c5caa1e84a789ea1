"""Cuts long recordings where they are quietest, reading a minute or so at a time."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import minimum_filter1d, uniform_filter1d

from speech_da.audio.clips import SAMPLE_RATE, Samples, read_clip
from speech_da.manifest import Utterance

SECTION_SECONDS = 60
_SEARCH_SECONDS = 4  # either side of a section's nominal edge
_FRAME = 160
FRAMES_A_SECOND = SAMPLE_RATE // _FRAME
_PAUSE_FRAMES = 25  # longer than the closure of a stop consonant
_SILENT_POWER = 1e-7  # 70 dB under full scale
_GAP_FRAMES, _SYLLABLE_FRAMES, _NEARBY_FRAMES = 20, 5, 500
_SILENT_SHARES = (1e-4, 3e-3)  # of the power nearby: silence lies 40 dB under it, or up to 25 dB on a noisy line


def cut_at_pauses(recording: Utterance, max_seconds: float) -> list[Utterance]:
    """Untranscribed pieces of at most `max_seconds`, in order. Silent ones are left out."""
    return [piece for number in range(sections(recording)) for piece in cut_section(recording, number, max_seconds)]


def power_of(recording: Utterance) -> NDArray[np.float64]:
    """`[frames]`, at `FRAMES_A_SECOND`."""
    starts = [number * SECTION_SECONDS for number in range(sections(recording))]
    blocks = (read_clip(part_of(recording, *times)) for times in pairwise([*starts, recording.duration]))
    return np.concatenate(list(map(_frame_power, blocks)))


def phrases_in(recording: Utterance) -> list[Utterance]:
    """Its parts between silences of 0.2 s or more, without those silences."""
    power = power_of(recording)
    level = uniform_filter1d(power, _NEARBY_FRAMES).clip(min=_SILENT_POWER)
    noise = minimum_filter1d(uniform_filter1d(power, _GAP_FRAMES), _NEARBY_FRAMES)
    loud = np.flatnonzero(power > np.clip(3 * noise, *(share * level for share in _SILENT_SHARES)))
    runs = np.split(loud, 1 + np.flatnonzero(np.diff(loud) > _GAP_FRAMES))
    return [
        part_of(recording, int(run[0]) / FRAMES_A_SECOND, min(recording.duration, int(run[-1] + 1) / FRAMES_A_SECOND))
        for run in runs
        if len(run) >= _SYLLABLE_FRAMES
    ]


def quietest_sample(samples: Samples) -> int:
    """The middle of the deepest pause in `[samples]`."""
    return _FRAME * _quietest(_smoothed(_frame_power(samples)))


def sections(recording: Utterance) -> int:
    """How many sections of about a minute the recording has. Each can be cut without reading the others."""
    return max(1, round(recording.duration / SECTION_SECONDS))


def section(recording: Utterance, number: int) -> Utterance:
    return part_of(recording, _edge(recording, number), _edge(recording, number + 1))


def cut_section(recording: Utterance, number: int, max_seconds: float) -> list[Utterance]:
    start, end = (_edge(recording, edge) for edge in (number, number + 1))
    power = _smoothed(_frame_power(read_clip(part_of(recording, start, end))))
    longest = max(3, int(max_seconds * FRAMES_A_SECOND))
    cuts = [0]
    while len(power) - cuts[-1] > longest:
        # Neither this piece nor the rest should be a scrap.
        first, last = cuts[-1] + longest // 3, min(cuts[-1] + longest, len(power) - longest // 3)
        cuts.append(first + _quietest(power[first : last + 1]))
    return [
        part_of(recording, start + first / FRAMES_A_SECOND, min(end, start + last / FRAMES_A_SECOND))
        for first, last in pairwise([*cuts, len(power)])
        if power[first:last].max() > _SILENT_POWER
    ]


def _edge(recording: Utterance, number: int) -> float:
    """Where section `number` starts: a pause, which the sections on both sides find alike."""
    if number in (0, sections(recording)):
        return recording.duration if number else 0.0
    start = number * SECTION_SECONDS - _SEARCH_SECONDS
    return start + quietest_sample(read_clip(part_of(recording, start, start + 2 * _SEARCH_SECONDS))) / SAMPLE_RATE


def _quietest(power: NDArray[np.float64]) -> int:
    """The middle one of equally quiet frames, so that digital silence is not cut at its very edge."""
    ties = np.flatnonzero(power == power.min())
    return int(ties[len(ties) // 2])


def _frame_power(samples: Samples) -> NDArray[np.float64]:
    """`[samples]` to `[frames]`."""
    return np.pad(samples, (0, -len(samples) % _FRAME)).reshape(-1, _FRAME).var(axis=1, dtype=np.float64)


def _smoothed(power: NDArray[np.float64]) -> NDArray[np.float64]:
    """Each frame's is the mean of the quarter second around it."""
    mirrored = np.pad(power, _PAUSE_FRAMES // 2, mode="symmetric")
    return np.convolve(mirrored, np.full(_PAUSE_FRAMES, 1 / _PAUSE_FRAMES), mode="valid")


def part_of(recording: Utterance, start: float, end: float) -> Utterance:
    """Without its transcript. The times count from the row's own start."""
    offset, duration = round(recording.offset + start, 4), round(end - start, 4)
    return replace(recording, offset=offset, duration=duration, text=None, whole_file=False)
