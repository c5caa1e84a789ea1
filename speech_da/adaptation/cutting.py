"""The one clip cutter: from recordings to clips of speech, a minute at a time and in a seeded order."""

import logging
import random
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from speech_da.audio.identity import clip_id
from speech_da.audio.pauses import cut_at_pauses, cut_section, section, sections
from speech_da.audio.voice_activity import stretches_of_speech
from speech_da.errors import InputError
from speech_da.manifest import Utterance, speaker_of
from speech_da.training.distributed import rank_count, shared_out

log = logging.getLogger(__name__)

_SECTIONS_A_RANK = 4  # at a time, since only the first few may be needed


class _Section(NamedTuple):
    """About a minute of a recording, or all of a shorter one."""

    recording: Utterance
    number: int


class Cutter:
    """A `splitting.Cut`. It cuts each section once, and the ranks share that work.

    Short rows stay as they are, and long ones are cut at pauses into clips of at most `longest` seconds. Silence is
    left out, and with `vad` all that is not speech. With `in_turn`, any first part covers the speakers evenly.
    """

    def __init__(self, longest: float, generator: random.Random, vad: bool = True, in_turn: bool = True) -> None:
        self._longest, self._generator, self._vad, self._in_turn = longest, generator, vad, in_turn
        self._cut: dict[_Section, list[Utterance]] = {}

    def __call__(
        self, recordings: Sequence[Utterance], allowed: Callable[[Utterance], bool] = lambda _: True
    ) -> Iterator[Utterance]:
        """A clip that is there twice, under any name, comes once."""
        order = [_Section(recording, number) for recording in recordings for number in range(sections(recording))]
        self._generator.shuffle(order)
        waiting = (part for part in (_in_turn(order) if self._in_turn else order) if _passes(part.recording, allowed))
        given = set[str]()
        while some := list(islice(waiting, _SECTIONS_A_RANK * rank_count())):
            new = [part for part in some if part not in self._cut]
            self._cut |= zip(new, shared_out(new, lambda share: list(map(self._clips_in, share))), strict=True)
            for part in some:
                for clip in self._cut[part]:
                    if (name := clip_id(clip)) not in given:
                        given.add(name)
                        yield replace(clip, origin=part.recording.origin, extra=part.recording.extra)

    def _clips_in(self, part: _Section) -> list[Utterance]:
        """Damage in a folder's files is left out. A manifest's bad rows are the user's to mend."""
        recording, number = part
        try:
            if self._vad:
                stretches = stretches_of_speech(section(recording, number))
                clips = [clip for stretch in stretches for clip in cut_at_pauses(stretch, self._longest)]
            else:
                clips = cut_section(recording, number, self._longest)
        except InputError as error:
            if recording.origin:
                raise InputError(f"{recording.origin}: {error}") from None
            log.warning("Leaving out audio that cannot be read. %s", error)
            return []
        return [recording] if clips and recording.duration <= self._longest else clips


def _passes(recording: Utterance, allowed: Callable[[Utterance], bool]) -> bool:
    try:
        return allowed(recording)
    except InputError:  # cutting it names the fault, with its place
        return True


def _in_turn(order: Sequence[_Section]) -> list[_Section]:
    """Every speaker's first, then every speaker's second, and so on."""
    seen, turns = Counter[str](), []
    for part in order:
        turns.append((seen[speaker := speaker_of(part.recording)], part))
        seen[speaker] += 1
    return [part for _, part in sorted(turns, key=lambda turn: turn[0])]
