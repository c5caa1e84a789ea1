"""Which of the clips that a model has heard are most worth a person's time. No model and no file is touched here."""

import heapq
import math
import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from speech_da.manifest import Utterance, speaker_of, take
from speech_da.text import normalise

_FEWEST_LETTERS = 2  # a second: even halting speech has three
_PEAK_PERCENTILE = 95
_GUESSING = math.log(2)  # the doubt at which each symbol is a coin's toss
_SMALLEST_SHARE_SECONDS = 15.0


def pick(rows: Sequence[Utterance], doubts: Sequence[float], minutes: float, seed: int = 0) -> list[Utterance]:
    """About `minutes` of the rows, the most useful first. Each row's `text` is the model's, and `doubts` is `doubt_of`.

    A person's time goes by the second, so a clip is worth its doubt for each second. The worth halves once the clip's
    speaker or recording has had an even share of the minutes, and each time that the same words have been picked.
    Clips with a stray word come last, and those with none never. `seed` breaks ties.
    """
    return take(_by_worth(rows, doubts, 60 * minutes, seed), 60 * minutes) if minutes > 0 else []


def _by_worth(rows: Sequence[Utterance], doubts: Sequence[float], seconds: float, seed: int) -> Iterator[Utterance]:
    texts = [normalise(row.text or "") for row in rows]
    rates = [_letters(text) / row.duration for row, text in zip(rows, texts, strict=True)]
    spoken = [n for n, rate in enumerate(rates) if rate and math.isfinite(doubts[n])]
    if not spoken:
        return
    useful = dict(zip(spoken, _useful_doubts([doubts[n] for n in spoken]), strict=True))
    sources = [{"voice": speaker_of(u)} | ({"file": u.audio_filepath} if u.speaker else {}) for u in rows]
    counts = Counter(kind for kind, _ in {source for n in spoken for source in sources[n].items()})
    shares = {kind: max(_SMALLEST_SHARE_SECONDS, seconds / count) for kind, count in counts.items()}
    shares_had, repeats = defaultdict[tuple[str, str], float](float), Counter[str]()

    def rank(n: int) -> tuple[bool, float]:
        crowding = math.prod(1 + shares_had[source] for source in sources[n].items()) * 2 ** min(repeats[texts[n]], 50)
        return rates[n] < _FEWEST_LETTERS, -useful[n] * rates[n] / crowding

    lots = random.Random(seed)
    heap = sorted((rank(n), lots.random(), n) for n in spoken)
    while heap:  # a worth only ever falls, so only the front one needs to be brought up to date
        was, lot, n = heapq.heappop(heap)
        if rank(n) != was:
            heapq.heappush(heap, (rank(n), lot, n))
            continue
        repeats[texts[n]] += 1
        for kind, name in sources[n].items():
            shares_had[kind, name] += rows[n].duration / shares[kind]
        yield rows[n]


def _useful_doubts(doubts: Sequence[float]) -> list[float]:
    """Past a peak, more doubt counts for less: babble and drowned speech lie there, and a person can only guess too."""
    median, high = np.percentile(doubts, [50, _PEAK_PERCENTILE]).tolist()
    peak = min(high, max(_GUESSING, 2 * median))  # a weak model doubts everything
    return [doubt if doubt <= peak else peak * (peak / doubt) ** 3 for doubt in doubts]


def _letters(text: str) -> int:
    """Counted in bytes, so that a character which stands for a whole syllable counts for three."""
    return len(text.replace(" ", "").encode(errors="replace"))
