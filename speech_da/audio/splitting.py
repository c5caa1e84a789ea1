"""Who judges a model, and what it may then be trained on. `adapt` and `review` both ask here.

Audio is read only as it is drawn, so the cost follows what is wanted and not the size of the folder.
"""

import math
import random
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Sequence

from speech_da.audio.identity import Shared, Speech
from speech_da.manifest import Utterance, seconds, speaker_of, take

# From rows, and a test that each must pass, to their clips in the order in which to take them.
Cut = Callable[[Sequence[Utterance], Callable[[Utterance], bool]], Iterable[Utterance]]

_JUDGES = 10  # speakers, if the audio can spare them
_USUAL_SHARE, _MOST_SHARE = 0.2, 0.5  # of the audio; the second where no speaker is small enough for the first
_SCRAP_SHARE, _SCRAP_SECONDS = 0.1, 600  # less than both does not count as other audio
_ROWS_LOOKED_AT = 20  # of a speaker, to see whether the model has heard them under another name
_DRAWN_FROM = 10  # times what is wanted, or single clips would all come from a few minutes


def uncut(rows: Sequence[Utterance], allowed: Callable[[Utterance], bool]) -> Iterable[Utterance]:
    """For rows that are clips already."""
    return filter(allowed, rows)


def set_aside(
    rows: Sequence[Utterance],
    wanted_seconds: float,
    generator: random.Random,
    learned: Speech,
    cut: Cut = uncut,
    by_speaker: bool = True,
    needed: Container[str] = (),
) -> tuple[list[Utterance], list[Utterance]]:
    """Clips to judge by, none of which is in `learned`, and the rows that are left to train on.

    They come from whole speakers if some can be spared, or else from whole recordings, or else from anywhere. Speakers
    who are `needed` for training are taken last. Pass the rows that are left through `apart_from`.
    """

    def is_new(clip: Utterance) -> bool:
        return clip not in learned

    levels = [(speaker_of, Shared.SPEAKER), (_recording_of, Shared.RECORDING)] if by_speaker else []
    for group_of, barred in levels:
        groups = _groups(rows, group_of)
        names = sorted(generator.sample(list(groups), len(groups)), key=needed.__contains__)
        spared = _spare({name: groups[name] for name in names}, wanted_seconds, learned, barred)
        aside = [row for row in rows if group_of(row) in spared]
        recordings = set(map(_recording_of, aside))
        if _is_scrap([row for row in rows if _recording_of(row) not in recordings], rows):
            continue  # as where an agent speaks in every call
        if judges := take(filter(is_new, cut(aside, lambda _: True)), wanted_seconds):
            return judges, [row for row in rows if group_of(row) not in spared]
    clips = apart_from(learned, rows, _DRAWN_FROM * wanted_seconds, cut)
    generator.shuffle(clips)
    most = min(wanted_seconds, _USUAL_SHARE * seconds(clips))
    return take(clips if learned else clips[:-1], most), list(rows)  # a lone clip is better trained on


def apart_from(
    other: Speech,
    rows: Sequence[Utterance],
    wanted_seconds: float = math.inf,
    cut: Cut = uncut,
    by_speaker: bool = True,
) -> list[Utterance]:
    """Clips that share no sound with `other`. Nor do they share its speakers or recordings, if there is other audio."""

    def sharing_less_than(least: Shared) -> list[Utterance]:
        # A recording with some of the other's sound may hold more, so that is asked of each clip.
        clips = cut(rows, lambda row: least == Shared.SOUND or not other.shares(least, row))
        return take((clip for clip in clips if clip not in other), wanted_seconds)

    loosest = None
    for least in (Shared.SPEAKER, Shared.RECORDING) if by_speaker else ():
        if seconds(clips := sharing_less_than(least)) >= min(wanted_seconds, _SCRAP_SECONDS):
            return clips
        loosest = sharing_less_than(Shared.SOUND) if loosest is None else loosest
        if not _is_scrap(clips, loosest):
            return clips
    return sharing_less_than(Shared.SOUND) if loosest is None else loosest


def _spare(groups: dict[str, list[Utterance]], wanted_seconds: float, learned: Speech, barred: Shared) -> set[str]:
    """The first groups that fit. There is none if they would come to a scrap."""

    def is_new(name: str) -> bool:
        return not any(learned.shares(barred, row) for row in groups[name][:_ROWS_LOOKED_AT])

    lengths = {name: seconds(rows) for name, rows in groups.items()}
    spared, total, whole = set[str](), 0.0, sum(lengths.values())
    for name, length in lengths.items():
        has_room = (total < wanted_seconds or len(spared) < _JUDGES) and total + length <= _USUAL_SHARE * whole
        if has_room and is_new(name):
            spared.add(name)
            total += length
    enough = min(wanted_seconds, _SCRAP_SHARE / 2 * whole)
    for name in sorted(lengths, key=lengths.__getitem__):
        if total < enough and name not in spared and total + lengths[name] <= _MOST_SHARE * whole and is_new(name):
            spared.add(name)
            total += lengths[name]
    return spared if total >= enough else set()


def _is_scrap(part: Sequence[Utterance], whole: Sequence[Utterance]) -> bool:
    return seconds(part) < min(_SCRAP_SECONDS, _SCRAP_SHARE * seconds(whole))


def _recording_of(row: Utterance) -> str:
    """Its path, which costs no reading. A copy under another is caught when its clips are drawn."""
    return row.audio_filepath


def _groups(rows: Iterable[Utterance], group_of: Callable[[Utterance], str]) -> dict[str, list[Utterance]]:
    groups = defaultdict(list)
    for row in rows:
        groups[group_of(row)].append(row)
    return groups
