"""Which of the clips that a model has heard are most worth a person's time. No model and no file is touched here."""

import heapq
import os
import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from speech_da.manifest import Utterance, speaker_key, take
from speech_da.text import normalise

_FEWEST_LETTERS = 3  # a second: read speech has about ten, and noise draws a stray word at most
_DOUBT_CAP = 90  # a percentile: past it, more doubt is as likely to mean that a person cannot make the clip out either
_SMALLEST_SHARE_SECONDS = 15.0


def pick(rows: Sequence[Utterance], doubts: Sequence[float], minutes: float, seed: int = 0) -> list[Utterance]:
    """About `minutes` of the rows, the most useful first. Each row's `text` is the model's, and `doubts` is `doubt_of`.

    A person's time goes by the second, so a clip is worth its doubt for each second. That is little for noise, where
    the doubt for each symbol is greatest but few are written. The worth halves once the clip's speaker or recording has
    had an even share of the minutes, and again each time that the same words have been picked. `seed` breaks ties.
    """
    return take(_by_worth(rows, doubts, 60 * minutes, seed), 60 * minutes) if minutes > 0 else []


def voice_of(row: Utterance) -> str:
    """Its speaker or, where nobody is named, its recording."""
    return speaker_key(row.speaker) or os.path.abspath(row.audio_filepath)  # noqa: PTH100 (as in `clip_id`)


def _by_worth(rows: Sequence[Utterance], doubts: Sequence[float], seconds: float, seed: int) -> Iterator[Utterance]:
    texts = [normalise(row.text or "") for row in rows]
    rates = [_letters(text) / row.duration for row, text in zip(rows, texts, strict=True)]
    spoken = [n for n, rate in enumerate(rates) if rate and np.isfinite(doubts[n])]
    if not spoken:
        return
    cap = float(np.percentile([doubts[n] for n in spoken], _DOUBT_CAP))
    sources = [(("voice", voice_of(row)), ("file", row.audio_filepath)) for row in rows]
    counts = Counter(kind for kind, _ in {source for n in spoken for source in sources[n]})
    shares = {kind: max(_SMALLEST_SHARE_SECONDS, seconds / count) for kind, count in counts.items()}
    shares_had, repeats = defaultdict[tuple[str, str], float](float), Counter[str]()

    def rank(n: int) -> tuple[bool, float]:
        crowding = (1 + max(shares_had[source] for source in sources[n])) * 2 ** min(repeats[texts[n]], 50)
        return rates[n] < _FEWEST_LETTERS, -min(doubts[n], cap) * rates[n] / crowding

    lots = random.Random(seed)
    heap = sorted((rank(n), lots.random(), n) for n in spoken)
    while heap:  # a worth only ever falls, so only the front one needs to be brought up to date
        was, lot, n = heapq.heappop(heap)
        if rank(n) != was:
            heapq.heappush(heap, (rank(n), lot, n))
            continue
        repeats[texts[n]] += 1
        for source in sources[n]:
            shares_had[source] += rows[n].duration / shares[source[0]]
        yield rows[n]


def _letters(text: str) -> int:
    """Counted in bytes, so that a character which stands for a whole syllable counts for three."""
    return len(text.replace(" ", "").encode(errors="replace"))
