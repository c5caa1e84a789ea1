"""Cuts a transcript where the speaker may change, and takes each phrase's voice print."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from speech_da.audio.clips import read_clip
from speech_da.manifest import Utterance
from speech_da.speakers.encoder import Prints, voice_encoder
from speech_da.speakers.known import SIZE
from speech_da.text.cues import ends_sentence
from speech_da.text.transcript import Word

_PAUSE_SECONDS, _LONGEST_SECONDS = 0.6, 3.0
_BEFORE, _AFTER = 0.15, 0.25  # seconds: a CTC model's times lie inside a word's sound
_AT_ONCE = 32


def phrases_of(words: Sequence[Word]) -> list[Sequence[Word]]:
    """Of one channel. They end at pauses and with sentences, and long ones are cut at their longest pause."""
    cuts = [
        place
        for place, (word, following) in enumerate(pairwise(words), start=1)
        if following.start - word.end >= _PAUSE_SECONDS or ends_sentence(word.text)
    ]
    return [part for first, last in pairwise([0, *cuts, len(words)]) if words for part in _short(words[first:last])]


def spans_of(phrases: Sequence[Sequence[Word]], seconds: float) -> list[tuple[float, float]]:
    """Each one's sound, within a recording of so many seconds."""
    middles = [(one[-1].end + other[0].start) / 2 for one, other in pairwise(phrases)]
    return [
        (start := min(max(earliest, own[0].start - _BEFORE), seconds), max(start, min(latest, own[-1].end + _AFTER)))
        for own, (earliest, latest) in zip(phrases, pairwise([0.0, *middles, seconds]), strict=False)
    ]


def prints_of(clips: Sequence[Utterance]) -> Prints:
    """A few are read at a time, so memory does not grow with the audio."""
    parts = (clips[first : first + _AT_ONCE] for first in range(0, len(clips), _AT_ONCE))
    found = [voice_encoder().prints(list(map(read_clip, part))) for part in parts]
    return np.concatenate([np.empty((0, SIZE), np.float32), *found])


def _short(words: Sequence[Word]) -> Iterator[Sequence[Word]]:
    if len(words) == 1 or words[-1].end - words[0].start <= _LONGEST_SECONDS:
        yield words
        return
    places = range(max(1, len(words) // 5), len(words) - len(words) // 5)  # neither part should be a scrap
    cut = max(places, key=lambda place: words[place].start - words[place - 1].end)
    yield from (*_short(words[:cut]), *_short(words[cut:]))
