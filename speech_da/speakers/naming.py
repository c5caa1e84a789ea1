"""What the voices of a recording are called."""

import logging
import os
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from speech_da.manifest import speaker_key
from speech_da.speakers.clusters import SAME_VOICE, Seconds, Sums, likeness
from speech_da.speakers.known import Voice, add_voices, read_voices

log = logging.getLogger(__name__)

Known = Mapping[str, Sequence[Voice]]


class Naming:
    """The `names` that the user gave, else those of `voices`, else "Speaker 1" and so on. A file keeps the new ones."""

    def __init__(self, names: Sequence[str] = (), voices: str | os.PathLike[str] | Known | None = None) -> None:
        self.names = names
        self._file = voices if isinstance(voices, str | os.PathLike) else None
        self._known: Known = voices if isinstance(voices, Mapping) else {}
        if self._file:
            self._known = read_voices(self._file, may_be_new=any(names))

    def names_for(self, prints: Sums, seconds: Seconds) -> list[str]:
        """For the voices `[voices, SIZE]`, in the order in which they first speak."""
        if len(self.names) > len(prints):
            log.warning("%d names were given, and %d found. Give --speakers a number.", len(self.names), len(prints))
        names = {number: name for number, name in enumerate(self.names[: len(prints)]) if name}
        # With a voice too few or too many, a name may have slipped to the wrong person.
        if self._file and names and len(self.names) == len(prints):
            add_voices(self._file, {name: as_voice(prints[n], seconds[n]) for n, name in names.items()})
        elif self._file and names:
            log.warning("No voice was saved, since %d speakers were found. Give each a name or a comma.", len(prints))
        taken = set(map(speaker_key, names.values()))
        others = [number for number in range(len(prints)) if number not in names]
        known = {name: own for name, own in self._known.items() if own and speaker_key(name) not in taken}
        if others and known:
            alike = np.stack([_likest(own, prints[others], seconds[others]) for own in known.values()])
            for row, column in zip(
                *linear_sum_assignment((alike - SAME_VOICE).clip(min=0), maximize=True), strict=True
            ):
                if alike[row, column] >= SAME_VOICE:
                    names[others[column]] = list(known)[row]
        taken = set(map(speaker_key, names.values()))
        free = (name for n in range(1, 2 * len(prints) + 1) if speaker_key(name := f"Speaker {n}") not in taken)
        return [names.get(number) or next(free) for number in range(len(prints))]


def as_voice(unit_print: NDArray[np.floating], seconds: float) -> Voice:
    return Voice(print=np.round(unit_print.astype(float), 4).tolist(), seconds=max(0.1, round(float(seconds), 1)))


def _likest(own: Sequence[Voice], prints: Sums, seconds: Seconds) -> NDArray[np.float64]:
    """`[voices]`"""
    stored, lengths = np.array([voice.print for voice in own]), np.array([voice.seconds for voice in own])
    return likeness(stored, lengths, prints, seconds).max(axis=0)
