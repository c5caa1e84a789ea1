"""What one recogniser wrote for some rows, and what the results say about that recogniser."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from speech_da.audio.identity import Shared
from speech_da.evaluation.speakers import speakers_of
from speech_da.manifest import Utterance
from speech_da.text import Vocabulary

if TYPE_CHECKING:
    from speech_da.inference.transcriber import Transcriber

NO_ACCENT = "unknown"


class Transcript(NamedTuple):
    """`times` holds the second, from the row's start, at which each word of `text` begins; or none at all.

    So does `speakers` for who says it.
    """

    text: str
    times: Sequence[float] = ()
    ctc_loss: float | None = None
    speakers: Sequence[str | None] = ()


@dataclass(frozen=True)
class Written:
    """For each row, its transcript and what it `shared` with the training audio. Saved ones have no `vocabulary`."""

    transcripts: Sequence[Transcript]
    shared: Sequence[Shared]
    decoding: dict[str, Any]
    can_write: Callable[[str], bool]
    terms: Sequence[str] = field(default_factory=list)
    selection: str | None = None
    vocabulary: Vocabulary | None = None
    is_ctc: bool = False


def written_by(model: "Transcriber", rows: Sequence[Utterance], on_progress: Callable[[int], None]) -> Written:
    from speech_da.inference import Recognizer  # scoring saved transcripts needs no torch

    model.note_unknown({row.accent or NO_ACCENT for row in rows})
    search = model.search.settings if model.search else {}
    arithmetic = {"bfloat16": model.bfloat16, "eight_bit": model.eight_bit}
    return Written(
        transcripts=[
            Transcript(score.transcript, score.times, score.ctc_loss, speakers_of(row, score.heard))
            for row, score in zip(rows, model.score(rows, on_progress), strict=True)
        ],
        shared=list(map(model.learned.shared_with, rows)),
        decoding={"lm": None, **search, "suta": model.suta, "vad": model.vad, **arithmetic},
        can_write=model.vocabulary.can_write,
        terms=getattr(model, "terms", None) or search.get("hot_words", []),
        selection=model.selection,
        vocabulary=model.vocabulary,
        is_ctc=isinstance(model, Recognizer),  # Whisper has no CTC loss, however long a clip is
    )
