"""The clips that are set aside, and those that the model will hear. Chance chooses both, before any model loads."""

import hashlib
import logging
import random
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import PurePath
from typing import NamedTuple

from speech_da.adaptation.audio import Spans, pieces_of
from speech_da.data_prep.formats.review import is_set_aside
from speech_da.manifest import Utterance, seconds, speaker_key, speaker_of, take

log = logging.getLogger(__name__)

SET_ASIDE_SHARE = 0.2  # of the minutes
_VOICES_SHARE = 0.25  # of the speakers or recordings
_FEWEST_VOICES = 3
_LONGEST_SECONDS = 15.0
_TURN_SECONDS = 20.0  # a recording is cut a minute at a time, so shorter turns would cut much that is never heard
_CUT_FOR_EACH_DRAWN = 10  # or the draw would be a few whole minutes of a few recordings


class Sample(NamedTuple):
    set_aside: list[Utterance]
    to_hear: list[Utterance]
    is_apart: bool  # whether no speaker or recording is in both


def draw_sample(
    recordings: Sequence[Utterance], earlier: Sequence[Utterance], minutes: float, listen: float, vad: bool = True
) -> Sample:
    """A share of `minutes` to set aside, and `listen` minutes to pick the rest from. None is in an `earlier` queue."""
    wanted = SET_ASIDE_SHARE * min(60 * minutes, seconds(recordings))
    generator, queued = random.Random(len(earlier)), Spans(earlier)

    def cut(rows: Sequence[Utterance]) -> Iterator[Utterance]:
        return (clip for clip in pieces_of(rows, _LONGEST_SECONDS, generator, vad) if clip not in queued)

    def draw(voices: set[str]) -> Sample:
        clips = take(
            cut([u for u in recordings if not voices or speaker_of(u) in voices]), _CUT_FOR_EACH_DRAWN * wanted
        )
        generator.shuffle(clips)
        set_aside = take(clips if voices else clips[1:], wanted)  # a lone clip is better trained on
        drawn, others = Spans(set_aside), [u for u in recordings if speaker_of(u) not in voices]
        to_hear = take((clip for clip in _in_turns(others, cut, generator) if clip not in drawn), 60 * listen)
        return Sample(set_aside, to_hear, bool(voices))

    sample = draw(voices_to_set_aside(recordings, earlier))
    if sample.is_apart and not earlier and bool(sample.set_aside) != bool(sample.to_hear):  # one side has no speech
        sample = draw(set())
    if vad and not (sample.set_aside or sample.to_hear or _has_speech(earlier[:20])):
        log.warning("No speech was detected, so clips are cut from all of the audio.")
        return draw_sample(recordings, earlier, minutes, listen, vad=False)
    return sample


def voices_to_set_aside(recordings: Sequence[Utterance], earlier: Sequence[Utterance]) -> set[str]:
    """Each speaker or recording has the same chance, and stays on its side from one round to the next.

    There is none if they are few or one holds most of the audio, for then no part of them could stand for the whole.
    """
    lengths, lots = defaultdict[str, float](float), {}
    for row in recordings:
        lengths[voice := speaker_of(row)] += row.duration
        lots[voice] = _lot(row)
    trained_on = {speaker_of(row) for row in earlier if not is_set_aside(row)}
    held = {speaker_of(row) for row in earlier if is_set_aside(row)} & lengths.keys() - trained_on
    if len(lengths) < _FEWEST_VOICES or max(lengths.values()) > sum(lengths.values()) / 2:
        return held
    drawn = sorted(lots, key=lots.__getitem__)[: round(_VOICES_SHARE * len(lots))]
    return held | set(drawn) - trained_on


def _lot(row: Utterance) -> bytes:
    """Without the folders above its own, so that audio is divided alike wherever it lies."""
    name = speaker_key(row.speaker) or "/".join(PurePath(speaker_of(row)).parts[-2:])
    return hashlib.sha256(name.encode(errors="replace")).digest()


def _in_turns(
    recordings: Iterable[Utterance], cut: Callable[[list[Utterance]], Iterator[Utterance]], generator: random.Random
) -> Iterator[Utterance]:
    by_voice = defaultdict(list)
    for row in recordings:
        by_voice[speaker_of(row)].append(row)
    turns = deque(map(cut, generator.sample(list(by_voice.values()), len(by_voice))))
    while turns:
        if clips := take(voice := turns.popleft(), _TURN_SECONDS):
            yield from clips
            turns.append(voice)


def _has_speech(clips: Sequence[Utterance]) -> bool:
    """If earlier rounds found some, it has run out, and what is left is noise."""
    return any(pieces_of(clips, _LONGEST_SECONDS, random.Random(0), vad=True))
