"""Cuts a long row's score into stretches, which an interval can resample and a person can read."""

from bisect import bisect_left
from dataclasses import replace
from itertools import pairwise

from speech_da.text.columns import columns_of, same_places
from speech_da.text.scoring import Score, score_words

_WORDS = 60  # about half a minute of talk


def stretches_of(score: Score) -> list[range]:
    """Runs of the reference's counted words. They are the same for every model."""
    count = max(1, score.words // _WORDS)
    return [range(*ends) for ends in pairwise(n * score.words // count for n in range(count + 1))]


def scores_of_stretches(score: Score) -> list[Score]:
    """Their words and word errors add up to the whole's. The first has the whole's CTC loss."""
    if len(stretches := stretches_of(score)) == 1:
        return [score]
    counted, columns = score.counted.split(), columns_of(score.reference, score.hypothesis)
    places = same_places(counted, score.reference.split())
    cuts = [bisect_left(columns, places[each.start], key=lambda column: column.place) for each in stretches[1:]]
    scores = []
    for stretch, (first, last) in zip(stretches, pairwise([0, *cuts, len(columns)]), strict=True):
        said = [column.said for column in columns[first:last] if column.said]
        heard = [column.heard for column in columns[first:last] if column.heard]
        scores.append(score_words(said, heard, counted[stretch.start : stretch.stop]))
    return [replace(scores[0], ctc_loss=score.ctc_loss), *scores[1:]]
