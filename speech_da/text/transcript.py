"""Timed words, and the subtitles and turns of a call that they make."""

import html
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby

_PAUSE_SECONDS = 0.8
_CUE_SECONDS, _CUE_CHARACTERS = 6.0, 42  # one line that can be read while it is shown


@dataclass(frozen=True, slots=True)
class Word:
    """Times are seconds from the file's start. `channel` is None where all channels were mixed."""

    text: str
    start: float
    end: float
    confidence: float
    channel: int | None = None


def text_of(words: Iterable[Word]) -> str:
    return " ".join(word.text for word in words)


def as_turns(words: Sequence[Word]) -> list[str]:
    """A line for each change of channel, such as `channel 0: good morning`."""
    turns = groupby(_phrases(words, float("inf"), float("inf")), key=lambda phrase: phrase[0].channel)
    return [f"channel {channel}: {' '.join(map(text_of, phrases))}" for channel, phrases in turns]


def as_srt(words: Sequence[Word], name_channels: bool = False) -> str:
    return "".join(
        f"{number}\n{_times(cue).replace('.', ',')}\n"
        f"{f'[channel {cue[0].channel}] ' if name_channels else ''}{_escaped(cue)}\n\n"
        for number, cue in enumerate(_phrases(words, _CUE_SECONDS, _CUE_CHARACTERS), start=1)
    )


def as_vtt(words: Sequence[Word], name_channels: bool = False) -> str:
    return "WEBVTT\n\n" + "".join(
        f"{_times(cue)}\n{f'<v channel {cue[0].channel}>' if name_channels else ''}{_escaped(cue)}\n\n"
        for cue in _phrases(words, _CUE_SECONDS, _CUE_CHARACTERS)
    )


def _phrases(words: Sequence[Word], most_seconds: float, most_characters: float) -> list[list[Word]]:
    """Runs of one channel's words, in order of their start. `words` holds one channel after another."""
    phrases: list[list[Word]] = []
    characters = 0
    for word in words:
        characters += 1 + len(word.text)
        phrase = phrases[-1] if phrases else None
        if (
            phrase
            and word.channel == phrase[0].channel
            and word.start - phrase[-1].end < _PAUSE_SECONDS
            and word.end - phrase[0].start <= most_seconds
            and characters <= most_characters
        ):
            phrase.append(word)
        else:
            phrases.append([word])
            characters = len(word.text)
    return sorted(phrases, key=lambda phrase: phrase[0].start)


def _escaped(cue: Sequence[Word]) -> str:
    """Players would take a model's `<unk>` for markup."""
    return html.escape(text_of(cue), quote=False)


def _times(cue: Sequence[Word]) -> str:
    def clock(seconds: float) -> str:
        minutes, milliseconds = divmod(round(1000 * seconds), 60_000)
        return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"

    return f"{clock(cue[0].start)} --> {clock(cue[-1].end)}"
