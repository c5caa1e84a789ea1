"""Word and character errors of one utterance, and their sums over many."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, pairwise

from rapidfuzz.distance import Levenshtein

from speech_da.text.disfluencies import has_english_words, with_optional_disfluencies
from speech_da.text.matching import ANY_WORD, closest_readings
from speech_da.text.normalising import INAUDIBLE, normalise, with_writable_marks
from speech_da.text.scripts import is_unspaced, may_be_english
from speech_da.text.terms import Term, terms_of
from speech_da.text.transcript import Word

DEFAULT_NORMALISER = "clean"
LOSS_SECONDS = 120  # the CTC loss needs a row whole, and its memory grows with the square of the length
_UNHEARD = Term("", (((), (ANY_WORD,)),) * 20)  # more words than that are a skipped passage, or made up


@dataclass(frozen=True)
class Score:
    """One scored utterance. `ctc_loss` is in nats, and None if the clip is too short for its text.

    `reference` and `hypothesis` are the words that were compared, and `transcript` is what the model wrote.
    `counted` holds the reference's `words`, which no model changes. `times`, if known, holds the second at which each
    word of the transcript begins, and `heard` those words as a model gave them.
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
    counted: str = field(default="", compare=False)
    times: Sequence[float] = field(default=(), compare=False)
    heard: Sequence[Word] = field(default=(), compare=False)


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
        said = normalise(reference).split()
        score = score_words(said, normalise(hypothesis).split(), said, " ".join)
    else:
        texts = [with_writable_marks(text, can_write) if can_write else text for text in (reference, hypothesis)]
        english = may_be_english(reference)
        surely = english and normaliser == "clean" and has_english_words(reference)
        left = _reference_terms(texts[0], normaliser, english, surely)
        right = compared_terms(texts[1], normaliser, english, surely)
        said, heard = (list(chain(*readings)) for readings in closest_readings(left, right))
        # The shortest reading, so that writing nothing scores exactly 100%.
        score = score_words(said, heard, [word for term in left for slot in term.slots for word in min(slot, key=len)])
    return replace(score, ctc_loss=ctc_loss if math.isfinite(ctc_loss) else None, transcript=hypothesis)


def score_words(
    said: Sequence[str],
    heard: Sequence[str],
    counted: Sequence[str],
    joined: Callable[[Iterable[str]], str] | None = None,
) -> Score:
    """Of words that are normalised already. `joined` writes them out for counting characters."""
    edits, joined = Counter(edit.tag for edit in Levenshtein.editops(said, heard)), joined or _joined
    return Score(
        reference=" ".join(said),
        hypothesis=" ".join(heard),
        words=len(counted),
        word_errors=edits.total(),
        characters=len(joined(counted)),
        character_errors=Levenshtein.distance(joined(said), joined(heard), score_hint=1),
        ctc_loss=None,
        substitutions=edits["replace"],
        deletions=edits["delete"],
        insertions=edits["insert"],
        counted=" ".join(counted),
    )


def compared_terms(text: str, normaliser: str, english: bool, is_surely_english: bool) -> list[Term]:
    terms = terms_of(text, english)
    return with_optional_disfluencies(terms, is_surely_english) if normaliser == "clean" else terms


def _reference_terms(text: str, normaliser: str, english: bool, is_surely_english: bool) -> list[Term]:
    """Under `clean`, a model may write what it likes where the typist could not hear."""
    parts = INAUDIBLE.split(text) if normaliser == "clean" else [text]
    terms = (compared_terms(part, normaliser, english, is_surely_english) for part in parts)
    return [term for part in terms for term in (_UNHEARD, *part)][1:]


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
