"""Puts decoded sound where its file's timestamps say, so that our times are those of players and subtitles."""

from collections import deque
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

TOLERANCE_SECONDS = 0.03  # timestamps are rounded, and a codec's delay blurs them
LONGEST_GAP_SECONDS = 3600.0  # a longer step is another clock's time
_LOOK_AHEAD_SECONDS = 0.5  # jitter, or one wrong timestamp, is over by then
_LONGEST_OVERLAP_SECONDS = 0.2  # a longer step back is a clock that started again
_MOST_DROPPED = 0.02  # of the sound. No clock drifts faster, so such timestamps are wrong.

Frame = TypeVar("Frame")


class Piece(NamedTuple, Generic[Frame]):
    """A frame, or None for one that could not be decoded."""

    frame: Frame | None
    seconds: float
    time: float | None = None
    mark: Hashable = None  # by which its reader can find it again


@dataclass(slots=True)
class Clock:
    """All in seconds. A copy that is taken between two pieces carries on as the original does."""

    start: float | None = None  # the file's first timestamp, if another track may have it
    longest_gap: float = LONGEST_GAP_SECONDS
    origin: float | None = None  # the timestamp of position 0
    position: float = 0.0
    filled: float = 0.0  # the gaps, but for a late start
    skipped: float = 0.0  # the steps that were too long to be gaps
    dropped: float = 0.0

    def begin(self, time: float) -> float:
        """The origin, from the first timestamp of the track."""
        if self.start is not None and TOLERANCE_SECONDS < time - self.position - self.start <= self.longest_gap:
            return self.start
        return time - self.position

    def place(self, pieces: Iterable[Piece[Frame]]) -> Iterator[tuple[float, Piece[Frame]]]:
        """Each piece, after the silence that precedes it. Meanwhile, `position` is where the piece starts."""
        source, waiting = iter(pieces), deque[Piece[Frame]]()
        while piece := (waiting.popleft() if waiting else next(source, None)):
            gap = 0.0
            if piece.time is not None:
                if self.origin is None:
                    self.origin = self.begin(piece.time)
                if abs(piece.time - self.origin - self.position) > TOLERANCE_SECONDS:
                    step = _lasting_step(piece, waiting, source, self.origin + self.position)
                    if step > self.longest_gap or step < -_LONGEST_OVERLAP_SECONDS:
                        self.origin += step
                        self.skipped += max(step, 0)
                    elif step > 0:
                        gap = step
                    elif -step >= piece.seconds and self.dropped + piece.seconds <= _MOST_DROPPED * self.position:
                        self.dropped += piece.seconds  # the recorder's sound ran faster than its clock
                        continue
            self.filled += gap if self.position else 0
            self.position += gap
            yield gap, piece
            self.position += piece.seconds


def _lasting_step(
    piece: Piece[Frame], waiting: deque[Piece[Frame]], source: Iterator[Piece[Frame]], expected: float
) -> float:
    """By how much the timestamps of this piece and the next ones are all late, or all early. Adds to `waiting`."""
    ahead = sum(each.seconds for each in waiting)
    while ahead < _LOOK_AHEAD_SECONDS and (following := next(source, None)):
        waiting.append(following)
        ahead += following.seconds
    steps = []
    for each in (piece, *waiting):
        if each.time is not None:
            steps.append(each.time - expected)
        expected += each.seconds
    least = max(min(steps), 0) + min(max(steps), 0)
    # At a file's end, little is left to bear a step out.
    is_doubtful = ahead < _LOOK_AHEAD_SECONDS and (len(steps) < 2 or abs(steps[1] - steps[0]) > TOLERANCE_SECONDS / 2)
    return least if abs(least) > (2 * _LOOK_AHEAD_SECONDS if is_doubtful else TOLERANCE_SECONDS) else 0.0
