"""The clips that are set aside, and those that the model will hear. Chance chooses both, before it listens."""

import random
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from speech_da.adaptation.cutting import Cutter
from speech_da.adaptation.voices import at_hand, sample_of_clips, with_voices
from speech_da.audio.identity import Shared, Speech
from speech_da.audio.splitting import apart_from, set_aside
from speech_da.data_prep.formats.review import is_set_aside
from speech_da.manifest import Utterance, seconds, take

SET_ASIDE_SHARE = 0.2  # of the minutes
_LONGEST_SECONDS = 15.0
_CUT_FOR_EACH_DRAWN = 10  # or the draw would be a few whole minutes of a few recordings


class Sample(NamedTuple):
    set_aside: list[Utterance]
    to_hear: list[Utterance]
    familiar: set[Utterance]  # set aside, from a speaker or recording that was learned from or picked before


def draw_sample(
    recordings: Sequence[Utterance],
    earlier: Sequence[Utterance],
    learned: Speech,
    minutes: float,
    listen: float,
    vad: bool = True,
) -> Sample:
    """A share of `minutes` to set aside, and `listen` minutes to pick the rest from. None is in an `earlier` queue."""
    wanted = SET_ASIDE_SHARE * min(60 * minutes, seconds(recordings))
    generator, queued = random.Random(len(earlier)), Speech(earlier)
    # Set-aside clips stand for all of the audio, so a speaker who has more of it gives more of them.
    by_length, in_turn = (Cutter(_LONGEST_SECONDS, generator, vad, in_turn) for in_turn in (False, True))

    def at_random(rows: Sequence[Utterance], allowed: Callable[[Utterance], bool]) -> Iterator[Utterance]:
        clips = (clip for clip in by_length(rows, allowed) if clip not in queued and clip not in learned)
        while some := take(clips, _CUT_FOR_EACH_DRAWN * wanted):
            yield from generator.sample(some, len(some))

    def evenly(rows: Sequence[Utterance], allowed: Callable[[Utterance], bool]) -> Iterator[Utterance]:
        return (clip for clip in in_turn(rows, allowed) if clip not in queued)

    recordings, heard_again = with_voices(sample_of_clips(recordings, evenly, 60 * listen + wanted), at_hand(earlier))
    earlier = [*earlier, *heard_again]
    learned |= Speech([row for row in earlier if not is_set_aside(row)])
    for by_speaker in (True, False):  # the speakers who are left may prove to have no speech
        aside, left = set_aside(recordings, wanted, generator, learned, at_random, by_speaker)
        if to_hear := apart_from(Speech([*filter(is_set_aside, earlier), *aside]), left, 60 * listen, evenly):
            break
    return Sample(aside, to_hear, {clip for clip in aside if learned.shares(Shared.SPEAKER, clip)})
