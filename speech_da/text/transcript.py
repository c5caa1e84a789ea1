"""Timed words, and the subtitles and turns of a call that they make."""

import html
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from speech_da.text.cues import PAUSE_SECONDS, Unit, cues_of, units_in

WORD_JOINER = "\u2060"  # takes no room on a screen
_OPENS_MARKUP = re.compile(r"<(?=\S)|&(?=#?\w+;)|\{(?=\\)")


@dataclass(frozen=True, slots=True)
class Word:
    """Times are seconds from the file's start. `channel` is None where all channels were mixed."""

    text: str
    start: float
    end: float
    confidence: float
    channel: int | None = None


def shifted(words: Sequence[Word], seconds: float) -> list[Word]:
    return [replace(word, start=round(word.start + seconds, 3), end=round(word.end + seconds, 3)) for word in words]


def text_of(words: Iterable[Word]) -> str:
    return " ".join(word.text for word in words)


def as_turns(words: Sequence[Word]) -> list[str]:
    """A line for each change of channel, such as `channel 0: good morning`."""
    turns = groupby(_phrases(words), key=lambda phrase: phrase[0].channel)
    return [f"channel {channel}: {' '.join(map(text_of, phrases))}" for channel, phrases in turns]


def as_srt(words: Sequence[Word], name_channels: bool = False) -> str:
    return "".join(
        f"{number}\n{_times(cue).replace('.', ',')}\n"
        f"{f'[channel {channel}] ' if name_channels else ''}{_without_markup(cue)}\n\n"
        for number, (channel, cue) in enumerate(_cues(words), start=1)
    )


def as_vtt(words: Sequence[Word], name_channels: bool = False) -> str:
    return "WEBVTT\n\n" + "".join(
        f"{_times(cue)}\n{f'<v channel {channel}>' if name_channels else ''}{_escaped(cue)}\n\n"
        for channel, cue in _cues(words)
    )


def timed_cues(words: Sequence[Word]) -> list[Unit]:
    """Those of `as_srt` and `as_vtt`, to the millisecond."""
    return [Unit(cue.text, round(1000 * cue.start) / 1000, round(1000 * cue.end) / 1000) for _, cue in _cues(words)]


def _phrases(words: Sequence[Word]) -> list[list[Word]]:
    """Runs of one channel's words between pauses, in order of their start. `words` holds one channel after another."""
    phrases: list[list[Word]] = []
    for word in words:
        if phrases and word.channel == phrases[-1][0].channel and word.start - phrases[-1][-1].end < PAUSE_SECONDS:
            phrases[-1].append(word)
        else:
            phrases.append([word])
    return sorted(phrases, key=lambda phrase: phrase[0].start)


def _cues(words: Sequence[Word]) -> list[tuple[int | None, Unit]]:
    """Each with its channel, in order of their start."""
    cues = [
        (channel, cue)
        for channel, spoken in groupby(words, key=lambda word: word.channel)
        for cue in cues_of([unit for word in spoken for unit in units_in(word.text, word.start, word.end)])
    ]
    return sorted(cues, key=lambda pair: pair[1].start)


def _escaped(cue: Unit) -> str:
    """Players would take a model's `<unk>` for markup."""
    return html.escape(cue.text, quote=False)


def _without_markup(cue: Unit) -> str:
    """SubRip has no escapes, and players show `&amp;` as it stands. So what looks like a tag is broken up."""
    return _OPENS_MARKUP.sub(rf"\g<0>{WORD_JOINER}", cue.text)


def _times(cue: Unit) -> str:
    def clock(seconds: float) -> str:
        minutes, milliseconds = divmod(round(1000 * seconds), 60_000)
        return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"

    return f"{clock(cue.start)} --> {clock(cue.end)}"
