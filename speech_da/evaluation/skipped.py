"""Finds the passages that a typist skipped: long runs of words that every model heard, and nobody typed."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import Levenshtein

from speech_da.evaluation.timeline import heard_units
from speech_da.evaluation.written import Transcript
from speech_da.text.columns import same_places
from speech_da.text.scoring import Score

_LONG, _LONG_IN_ANOTHER = 25, 12  # words: about ten seconds, of which a second model may have dropped some
_ANCHOR = 6  # words that agree: a skipped passage shares shorter phrases with its neighbours by chance
_MOST_TYPED = 500  # words between anchors, past which a model is too lost to vouch for anything
_SUMMARY = 10  # words that a typist may have put in a passage's place
_NEAR = 15  # words
_LEAST_ALIKE = 0.4  # in characters: unrelated English scores about 0.25
_LEAST_VARIETY = 0.6  # of its runs of three words: a model that is caught in a loop heard nothing


class Passage(NamedTuple):
    """`place` is where it falls among the reference's counted words, and `words` lie in one model's hypothesis."""

    place: int
    words: range
    text: str


def skipped_passages(scores: Sequence[Score]) -> list[list[Passage]]:
    """From each model's score of one recording, that model's hearing of each passage."""
    first, *others = [list(_untyped(score)) for score in scores]
    agreed = []
    for passage in first:
        same = [next((other for other in found if _is_same(passage, other)), None) for found in others]
        hearings = [passage, *filter(None, same)]
        if all(same) and max(len(hearing.words) for hearing in hearings) >= _LONG:
            agreed.append(hearings)
    return [[hearings[model] for hearings in agreed] for model in range(len(scores))]


def without(passages: Sequence[Passage], score: Score) -> Transcript:
    """The score's transcript, less those passages."""
    units = heard_units(score)
    places = same_places(score.hypothesis.split(), [unit.key for unit in units])
    gone = {n for passage in passages for n in range(places[passage.words.start], places[passage.words.stop])}
    kept = [unit for n, unit in enumerate(units) if n not in gone]
    times = [unit.start for unit in kept] if score.times else ()
    return Transcript(" ".join(unit.text for unit in kept), times, score.ctc_loss)


def _is_same(one: Passage, other: Passage) -> bool:
    is_near = abs(one.place - other.place) <= _NEAR
    return is_near and Levenshtein.normalized_similarity(one.text, other.text) >= _LEAST_ALIKE


def _untyped(score: Score) -> Iterator[Passage]:
    said, heard = score.reference.split(), score.hypothesis.split()
    places = same_places(said, score.counted.split())
    runs = [tuple(run) for run in Levenshtein.editops(said, heard).as_matching_blocks() if run.size >= _ANCHOR]
    for (a, b, size), (next_a, next_b, _) in pairwise([(0, 0, 0), *runs, (len(said), len(heard), 0)] if runs else []):
        for place, words in _cuts(said, heard, range(a + size, next_a), range(b + size, next_b)):
            passage = heard[words.start : words.stop]
            if len(set(zip(passage, passage[1:], passage[2:], strict=False))) >= _LEAST_VARIETY * len(passage):
                yield Passage(int(places[place]), words, " ".join(passage))


def _cuts(said: list[str], heard: list[str], typed: range, written: range) -> Iterator[tuple[int, range]]:
    """The run of `written` words without which they are closest to the `typed` ones, if the rest then agree."""
    if len(written) - len(typed) < _LONG_IN_ANOTHER or len(typed) > _MOST_TYPED:
        return
    own, reach = said[typed.start : typed.stop], min(len(written), 2 * len(typed) + 1)
    before, kept_before = _best_starts(own, heard[written.start : written.start + reach])
    after, kept_after = _best_starts(own[::-1], heard[written.stop - reach : written.stop][::-1])
    split = int(np.argmin(errors := before + after[::-1]))
    words = range(written.start + kept_before[split], written.stop - kept_after[len(own) - split])
    if len(words) >= _LONG_IN_ANOTHER and errors[split] <= max(_SUMMARY, 0.6 * len(own)):
        yield typed.start + split, words


def _best_starts(said: Sequence[str], heard: Sequence[str]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """`[len(said) + 1]` twice: for each start of `said`, the distance and length of the closest start of `heard`."""
    words, lengths = np.array(heard), np.arange(len(heard) + 1)
    rows = [lengths]
    for word in said:
        row = rows[-1] + 1
        row[1:] = np.minimum(row[1:], rows[-1][:-1] + (words != word))
        rows.append(np.minimum.accumulate(row - lengths) + lengths)
    return np.min(rows, axis=1), np.argmin(rows, axis=1)
