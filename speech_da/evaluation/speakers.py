"""The share of words that go to the wrong speaker, wherever a reference names its turns."""

import logging
from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from rapidfuzz.distance import Levenshtein

from speech_da.alignment.reading import turns_of
from speech_da.errors import InputError
from speech_da.manifest import Utterance, speaker_key
from speech_da.metrics import counted_rows
from speech_da.text import normalise
from speech_da.text.transcript import Word

log = logging.getLogger(__name__)

Speakers = Sequence[str | None]  # of each word


def speakers_of(row: Utterance, words: Sequence[Word]) -> Speakers:
    """As `--speakers auto` finds them in the mixed channels, for a row that has turns to score. Otherwise none."""
    if not (words and _said(row)):
        return ()
    from speech_da.speakers.diarising import with_speakers
    from speech_da.speakers.encoder import voice_encoder
    from speech_da.speakers.naming import Naming

    try:
        voice_encoder()
    except InputError as error:
        log.warning("The speakers of %s are not scored. %s", row.name, error)
        return ()
    named = with_speakers(row, {row.channel: words}, None, Naming())
    return [word.speaker for word in named for _ in word.text.split()]


def speaker_errors(said: Sequence[tuple[str, str | None]], text: str, speakers: Speakers) -> tuple[int, int]:
    """The words with the wrong speaker, and those that could be judged: the heard ones that pair up with a typed one.

    Each found speaker stands for one real one, in the way that makes the fewest errors (Shafey et al. 2019).
    """
    from scipy.optimize import linear_sum_assignment

    runs = Levenshtein.opcodes([normalise(word) for word, _ in said], list(map(normalise, text.split())))
    pairs = Counter(
        (real, speakers[heard])
        for run in runs
        for typed, heard in zip(range(run.src_start, run.src_end), range(run.dest_start, run.dest_end), strict=False)
        if (real := said[typed][1])
    )
    if not pairs:
        return 0, 0
    real_ones, found = (list(dict.fromkeys(side)) for side in zip(*pairs, strict=True))
    table = [[pairs[real, other] * (other is not None) for other in found] for real in real_ones]
    right = sum(table[row][column] for row, column in zip(*linear_sum_assignment(table, maximize=True), strict=True))
    return pairs.total() - right, pairs.total()


def add_speaker_errors(
    summary: dict[str, Any], rows: Sequence[Utterance], sides: Sequence[Sequence[tuple[str, Speakers]]]
) -> None:
    """`sides` holds each row's text and speakers: the model's, then any baseline's."""
    counted = counted_rows(summary)
    for side, figures in zip(sides, (summary["overall"], summary["overall"].get("baseline")), strict=False):
        wrong = words = 0
        for number, (text, speakers) in enumerate(side):
            if any(speakers) and (said := _said(rows[number])):
                own_wrong, own_words = speaker_errors(said, text, speakers)
                wrong, words = wrong + own_wrong * (number in counted), words + own_words * (number in counted)
                if side is sides[0]:
                    turns = [[speaker, len(list(run))] for speaker, run in groupby(speakers)]
                    summary["utterances"][number] |= {"turns": turns, "speaker_errors": own_wrong}
        if words:
            figures |= {"wrong_speaker": wrong / words, "speaker_words": words}


def from_runs(turns: Sequence[tuple[str | None, int]] | None) -> Speakers:
    """From a stored row's `turns`."""
    return [speaker for speaker, words in turns or () for _ in range(words)]


def _said(row: Utterance) -> list[tuple[str, str | None]]:
    """Each typed word with its speaker, unless fewer than two are named."""
    said = [(word, speaker_key(turn.speaker) or None) for turn in turns_of(row) for word in turn.text.split()]
    return said if len({name for _, name in said if name}) > 1 else []
