"""Word and character errors of one utterance, and their sums over many."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain, pairwise

from rapidfuzz.distance import Levenshtein

from speech_da.text.disfluencies import with_optional_disfluencies
from speech_da.text.matching import closest_readings
from speech_da.text.normalising import normalise, with_writable_marks
from speech_da.text.scripts import is_unspaced, may_be_english
from speech_da.text.terms import terms_of

DEFAULT_NORMALISER = "clean"


@dataclass(frozen=True)
class Score:
    """One scored utterance. `ctc_loss` is in nats, and None if the clip is too short for its text.

    `reference` and `hypothesis` are the words that were compared, and `transcript` is what the model wrote.
    """

    reference: str
    hypothesis: str
    words: int
    word_errors: int
    characters: int
    character_errors: int
    ctc_loss: float | None
    transcript: str = field(default="", compare=False)
    substitutions: int = 0
    deletions: int = 0
    insertions: int = 0


def score_transcript(
    reference: str,
    hypothesis: str,
    ctc_loss: float,
    *,
    normaliser: str = DEFAULT_NORMALISER,
    can_write: Callable[[str], bool] | None = None,
) -> Score:
    """`can_write` tells a model's characters: it is not blamed for diacritics that it lacks.

    The counts of words and characters depend on the reference alone, so two models' errors can be subtracted.
    """
    if normaliser == "plain":
        counted = said = normalise(reference).split()
        heard, joined = normalise(hypothesis).split(), " ".join
    else:
        texts = [with_writable_marks(text, can_write) if can_write else text for text in (reference, hypothesis)]
        english = may_be_english(reference)
        left, right = (terms_of(text, english) for text in texts)
        if normaliser == "clean":
            left, right = (with_optional_disfluencies(terms, english) for terms in (left, right))
        said, heard = (list(chain(*readings)) for readings in closest_readings(left, right))
        # The shortest reading, so that writing nothing scores exactly 100%.
        counted, joined = [word for term in left for slot in term.slots for word in min(slot, key=len)], _joined
    edits = Counter(edit.tag for edit in Levenshtein.editops(said, heard))
    return Score(
        reference=" ".join(said),
        hypothesis=" ".join(heard),
        words=len(counted),
        word_errors=edits.total(),
        characters=len(joined(counted)),
        character_errors=Levenshtein.distance(joined(said), joined(heard), score_hint=1),
        ctc_loss=ctc_loss if math.isfinite(ctc_loss) else None,
        transcript=hypothesis,
        substitutions=edits["replace"],
        deletions=edits["delete"],
        insertions=edits["insert"],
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


def _joined(words: Iterable[str]) -> str:
    """With spaces only where the script has them."""
    pairs = pairwise(["", *words])
    return "".join(" " * (not is_unspaced(before + word)) + word for before, word in pairs).lstrip()
