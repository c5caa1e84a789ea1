"""From long transcribed rows to clips, aligned only as they are drawn."""

import hashlib
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from speech_da.alignment import align
from speech_da.alignment.tokens import inaudible_places
from speech_da.data.checks import Limits
from speech_da.inference import Recognizer
from speech_da.manifest import Utterance
from speech_da.training.distributed import from_first_rank

log = logging.getLogger(__name__)

# A key of a clip's `extra`: its transcript's `digest` and words `typed` and `used`, and what the model `heard` in it.
ALIGNED = "aligned"


class Aligner:
    """A `splitting.Cut`. A row that is short enough to train on stays as it is, unless it has a gap in its text."""

    def __init__(self, model: Recognizer, limits: Limits, longest: float) -> None:
        self._model, self._limits, self._longest = model, limits, longest
        self._clips: dict[Utterance, list[Utterance]] = {}

    def __call__(
        self, rows: Sequence[Utterance], allowed: Callable[[Utterance], bool] = lambda _: True
    ) -> Iterator[Utterance]:
        for row in filter(allowed, rows):
            if row.duration > self._limits.max_seconds:
                if row not in self._clips:
                    self._clips[row] = self._aligned(row)
                yield from filter(allowed, self._clips[row])  # the clips know their speakers
            elif not any(inaudible_places(row.text or "")):
                yield row

    def _aligned(self, row: Utterance) -> list[Utterance]:
        aligned = from_first_rank(lambda: align(row, self._model, self._longest))
        typed, used = aligned.words_typed, aligned.words_used
        log.info("Aligned %s: %d clips hold %d of its %d typed words.", row.name, len(aligned.clips), used, typed)
        note = {"digest": transcript_digest(row), "typed": typed, "used": used}
        clips = (
            replace(clip, extra={**(clip.extra or {}), ALIGNED: {**note, "heard": heard}})
            for clip, heard in zip(aligned.clips, aligned.heard, strict=True)
        )
        return [clip for clip in clips if not self._limits.why_untrainable(clip)]


def heard_in(clip: Utterance) -> str | None:
    """What the starting model wrote for a clip as it was aligned."""
    return (clip.extra or {}).get(ALIGNED, {}).get("heard")


def without_heard(row: Utterance) -> Utterance:
    """A row from an earlier run's manifest, less what that run's model wrote, whose style may be another."""
    if not row.extra or heard_in(row) is None:
        return row
    return replace(row, extra={**row.extra, ALIGNED: {**row.extra[ALIGNED], "heard": None}})


def transcript_digest(row: Utterance) -> str:
    return hashlib.sha256((row.text or "").encode(errors="replace")).hexdigest()[:16]


def typed_words(clips: Iterable[Utterance]) -> dict[str, int]:
    """Of the transcripts that the clips came from: their count, their words, and those that fit the audio."""
    notes = {note["digest"]: note for clip in clips if (note := (clip.extra or {}).get(ALIGNED))}.values()
    return {"transcripts": len(notes), **{key: sum(note[key] for note in notes) for key in ("typed", "used")}}
