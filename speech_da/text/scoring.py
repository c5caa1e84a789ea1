"""Word and character errors of one utterance, and their sums over many."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import jiwer

from speech_da.text import normalise


@dataclass(frozen=True)
class Score:
    """One scored utterance. `ctc_loss` is in nats, and None if the clip is too short for its text."""

    reference: str
    hypothesis: str
    words: int
    word_errors: int
    characters: int
    character_errors: int
    ctc_loss: float | None


def score_transcript(reference: str, hypothesis: str, ctc_loss: float) -> Score:
    reference, hypothesis = normalise(reference), normalise(hypothesis)
    words = jiwer.process_words(reference, hypothesis)
    characters = jiwer.process_characters(reference, hypothesis)
    return Score(
        reference=reference,
        hypothesis=hypothesis,
        words=len(reference.split()),
        word_errors=words.substitutions + words.deletions + words.insertions,
        characters=len(reference),
        character_errors=characters.substitutions + characters.deletions + characters.insertions,
        ctc_loss=ctc_loss if math.isfinite(ctc_loss) else None,
    )


def error_rates(scores: Sequence[Score]) -> dict[str, float]:
    """`wer` and `cer` from summed edits, and the mean `ctc_loss` if any clip has one."""
    rates = {
        "wer": sum(s.word_errors for s in scores) / max(1, sum(s.words for s in scores)),
        "cer": sum(s.character_errors for s in scores) / max(1, sum(s.characters for s in scores)),
    }
    if losses := [s.ctc_loss for s in scores if s.ctc_loss is not None]:
        rates["ctc_loss"] = math.fsum(losses) / len(losses)
    return rates
