"""When each word of a reference was said, as far as a model's own times tell."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from speech_da.manifest import Utterance
from speech_da.text import normalise
from speech_da.text.columns import same_places
from speech_da.text.scoring import Score
from speech_da.text.scripts import units_of

_WHOLE_SECONDS = 60  # a row so short can be played whole
_LONGEST_WORD_SECONDS = 1.5


class Unit(NamedTuple):
    """A word as a model wrote it or, in a script without spaces, a character."""

    text: str
    key: str
    start: float


def heard_units(score: Score) -> list[Unit]:
    words = score.transcript.split()
    timed = zip(words, score.times or [0.0] * len(words), strict=True)
    return [Unit(unit, normalise(unit), start) for word, start in timed for unit in units_of(word)]


class Timeline:
    """Of one row. Of the models that gave times, it trusts the one with the fewest errors."""

    def __init__(self, row: Utterance, scores: Sequence[Score]) -> None:
        self._row = row
        self._starts: NDArray[np.float64] | None = None
        if best := min((score for score in scores if score.times), key=lambda score: score.word_errors, default=None):
            units = heard_units(best)
            places = same_places([normalise(word) for word in best.counted.split()], [unit.key for unit in units])
            self._starts = np.array([*(unit.start for unit in units), row.duration])[places].clip(0, row.duration)

    def span(self, places: range, margin: float) -> dict[str, float | None]:
        """The `offset` in the file and the `duration` of those counted words, with `margin` seconds on either side."""
        row, starts = self._row, self._starts
        if starts is None:
            is_short = row.duration <= _WHOLE_SECONDS
            return {"offset": row.offset if is_short else None, "duration": row.duration if is_short else None}
        first, last, following = starts.take([places.start, places.stop - 1, places.stop], mode="clip").tolist()
        start = max(0.0, first - margin)
        end = min(row.duration, max(first, min(following, last + _LONGEST_WORD_SECONDS)) + margin)
        return {"offset": round(row.offset + start, 2), "duration": round(end - start, 2)}
