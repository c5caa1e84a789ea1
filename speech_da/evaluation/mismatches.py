"""Tells a transcript of another recording from a bad model's work."""

import math
from collections import Counter
from collections.abc import Sequence

from rapidfuzz.distance import LCSseq

from speech_da.errors import raise_problems
from speech_da.manifest import Utterance
from speech_da.text.disfluencies import has_english_words
from speech_da.text.scoring import Score

_FEWEST_WORDS = 20
_BY_CHANCE = 0.13  # two interviews on one subject get up to a tenth of each other's words right
_GOOD = 0.6
_FLUENT = 15  # words in common
_ENGLISH = 0.9
_IN_ORDER = 0.6


def require_own_transcripts(rows: Sequence[Utterance], by_model: Sequence[Sequence[Score]]) -> None:
    """A row is refused if no model's words follow it, and one of them is evidently able to hear."""
    is_good = [any(_right_share(score) >= _GOOD for score in scores) for scores in by_model]
    problems = []
    for row, scores in zip(rows, zip(*by_model, strict=True), strict=True):
        is_able = any(
            len(score.hypothesis.split()) >= _FEWEST_WORDS and (good or _is_fluent(score))
            for score, good in zip(scores, is_good, strict=True)
        )
        if is_able and scores[0].words >= _FEWEST_WORDS and not any(map(_follows, scores)):
            problems.append(
                f"{row.origin}: does not match what is heard in {row.audio_filepath}. Check that it is the transcript "
                "of that recording, or move it out of the folder."
            )
    raise_problems(problems)


def _right_share(score: Score) -> float:
    return 1 - score.word_errors / max(1, len(score.reference.split()), len(score.hypothesis.split()))


def _is_fluent(score: Score) -> bool:
    """A bad model misspells, or keeps to a few short words."""
    shared = set(score.reference.split()) & set(score.hypothesis.split())
    return _in_common(score)[0] >= _FLUENT or (len(shared) >= _FLUENT and has_english_words(score.hypothesis, _ENGLISH))


def _follows(score: Score) -> bool:
    """However few words a bad model gets right, they come in the transcript's order. By chance, 2√n of n do."""
    shared, in_order = _in_common(score)
    return _right_share(score) > _BY_CHANCE or in_order > max(_IN_ORDER * shared, 2 * math.sqrt(shared))


def _in_common(score: Score) -> tuple[int, int]:
    """How many words occur just once in each text, and how many of those come in the same order."""
    texts = score.reference.split(), score.hypothesis.split()
    said, heard = ({word for word, count in Counter(text).items() if count == 1} for text in texts)
    shared = said & heard
    return len(shared), LCSseq.similarity(*([word for word in text if word in shared] for text in texts))
