"""Timed words as SubRip and WebVTT."""

import html
import math
import re
from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter

from speech_da.text.cues import Unit, as_shown, cues_of, units_in
from speech_da.text.paragraphs import capitalised
from speech_da.text.transcript import Word

Span = tuple[float, float]  # the seconds that cues must stay within

WORD_JOINER = "\u2060"  # takes no room on a screen
_OPENS_MARKUP = re.compile(r"<(?=\S)|&(?=#?\w+;)|\{(?=\\)")
_ALWAYS = (0.0, math.inf)


def as_srt(words: Sequence[Word], name_channels: bool = False, within: Span = _ALWAYS) -> str:
    return "".join(
        f"{number}\n{_times(cue).replace('.', ',')}\n{_without_markup(_label(word, name_channels) + cue.text)}\n\n"
        for number, (word, cue) in enumerate(_cues(words, name_channels, within), start=1)
    )


def as_vtt(words: Sequence[Word], name_channels: bool = False, within: Span = _ALWAYS) -> str:
    def voice(word: Word) -> str:
        name = word.speaker or (name_channels and f"channel {word.channel}")
        return f"<v {_escaped(name)}>" if name else ""

    cues = _cues(words, name_channels, within)
    return "WEBVTT\n\n" + "".join(f"{_times(cue)}\n{voice(word)}{_escaped(cue.text)}\n\n" for word, cue in cues)


def timed_cues(words: Sequence[Word], name_channels: bool = False, within: Span = _ALWAYS) -> list[Unit]:
    """Those of `as_srt` and `as_vtt`, to the millisecond. One with a speaker comes with that name, and without."""
    return [
        Unit(text, round(1000 * cue.start) / 1000, round(1000 * cue.end) / 1000)
        for word, cue in _cues(words, name_channels, within)
        for text in dict.fromkeys([cue.text, _label(word, False) + cue.text])
    ]


def _label(word: Word, name_channels: bool) -> str:
    return f"{word.speaker}: " if word.speaker else f"[channel {word.channel}] " * name_channels


def _cues(words: Sequence[Word], name_channels: bool, within: Span) -> list[tuple[Word, Unit]]:
    """In order of their start, each after a word that tells its channel and speaker."""
    cues: list[tuple[Word, Unit]] = []
    for channel in dict.fromkeys(word.channel for word in words):
        own = []
        for speaker, group in groupby((word for word in words if word.channel == channel), attrgetter("speaker")):
            turn = list(group)
            turn = capitalised(turn) if speaker else turn
            units = [unit for word in turn for unit in units_in(word.text, word.start, word.end)]
            own += [(turn[0], cue) for cue in cues_of(units, _label(turn[0], name_channels))]
        cues += zip((word for word, _ in own), as_shown([cue for _, cue in own], *within), strict=True)
    return sorted(cues, key=lambda pair: pair[1].start)


def _escaped(text: str) -> str:
    """Players would take a model's `<unk>` for markup."""
    return html.escape(text, quote=False)


def _without_markup(text: str) -> str:
    """SubRip has no escapes, and players show `&amp;` as it stands. So what looks like a tag is broken up."""
    return _OPENS_MARKUP.sub(rf"\g<0>{WORD_JOINER}", text)


def _times(cue: Unit) -> str:
    def clock(seconds: float) -> str:
        minutes, milliseconds = divmod(round(1000 * seconds), 60_000)
        return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"

    return f"{clock(cue.start)} --> {clock(cue.end)}"
