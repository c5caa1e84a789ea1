"""Dividing audio by who speaks. Where rows name no speaker, each recording stands for one."""

import random
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Sequence
from typing import TypeVar

from speech_da.errors import InputError
from speech_da.manifest import Utterance, seconds, speaker_of, take

T = TypeVar("T")

ENOUGH_SPEAKERS = 5  # of fewer, none can be spared, and their spread cannot be measured
_JUDGING_SPEAKERS = 10
_HELD_OUT_SHARE = 0.2  # at most


def in_turn(items: Iterable[T], speaker: Callable[[T], str]) -> list[T]:
    """Every speaker's first, then every speaker's second, and so on. Any part from the front covers them evenly."""
    seen, turns = Counter[str](), []
    for item in items:
        turns.append((seen[name := speaker(item)], item))
        seen[name] += 1
    return [item for _, item in sorted(turns, key=lambda pair: pair[0])]


def set_speakers_aside(
    rows: Sequence[Utterance], wanted_seconds: float, generator: random.Random, trained_on: Container[str] = ()
) -> tuple[list[Utterance], list[Utterance]]:
    """All rows of some speakers, and the other rows. The first is empty if nobody can be spared.

    Speakers who are `trained_on` in any case come last.
    """
    heard = defaultdict[str, float](float)
    for row in rows:
        heard[speaker_of(row)] += row.duration
    names = sorted(generator.sample(list(heard), len(heard)), key=trained_on.__contains__)
    aside, total, most = set[str](), 0.0, _HELD_OUT_SHARE * seconds(rows)
    for name in names if len(names) >= ENOUGH_SPEAKERS else ():
        if total + heard[name] <= most and (total < wanted_seconds or len(aside) < _JUDGING_SPEAKERS):
            aside.add(name)
            total += heard[name]
    return [u for u in rows if speaker_of(u) in aside], [u for u in rows if speaker_of(u) not in aside]


def set_clips_aside(
    rows: list[Utterance], most_seconds: float, generator: random.Random, option: str
) -> tuple[list[Utterance], list[Utterance]]:
    if len(rows) < 2:
        raise InputError(f"{option} holds one short clip, and one must be held out to judge the result. Add audio.")
    shuffled = generator.sample(rows, len(rows))
    aside = take(shuffled[:-1], min(most_seconds, _HELD_OUT_SHARE * seconds(rows)))
    return aside, shuffled[len(aside) :]
