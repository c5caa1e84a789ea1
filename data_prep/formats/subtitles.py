"""SubRip and WebVTT files, as editors and `transcribe` write them, and which recording each belongs to."""

import html
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import count, groupby, pairwise
from pathlib import Path
from typing import NamedTuple

from speech_da.data_prep.clips import Reading
from speech_da.data_prep.columns import span
from speech_da.errors import InputError
from speech_da.files import read_lines
from speech_da.text.subtitles import WORD_JOINER
from speech_da.typed import Turn, sole_speaker, spoken, turns_by_row

SUBTITLE_SUFFIXES = (".srt", ".vtt")
_TIME = r"(?:(\d{1,4}):)?(\d{1,3}):([0-5]?\d)(?:[.,](\d{1,6}))?"
_ARROW = r"\s*[-\u2013\u2014]+\s*>\s*"
_TIMES = re.compile(rf"{_TIME}{_ARROW}{_TIME}(?:\s.*)?")
_MEANT_AS_TIMES = re.compile(
    rf"\S{{0,20}}\d:\d\S{{0,20}}{_ARROW}|\S{{0,20}}\s*-->\s*\S{{0,20}}\d:\d|\d+:\d\d:\d\d[.,]\d"
)
_NOT_A_CUE = re.compile(r"WEBVTT\b|(NOTE|STYLE|REGION)(\s|$)")
_VOICE = re.compile(r"<v(?:\.[^\s<>]*)?\s+([^<>]+)>", re.IGNORECASE)
_MARKUP = re.compile(
    r"</?(?:[biusvc]|font|lang|ruby|span)(?:[\s.][^<>]*)?>|<[\d:.]+>|\{\\[^{}]*\}|<rt>[^<]*(?:</rt>)?", re.I
)
_LINE_BREAK = re.compile(r"<br\s*/?>|\\N", re.IGNORECASE)
_ENTITY = re.compile(r"&#?\w+;")  # without its semicolon, "R&reg" is text
_CHANNEL = re.compile(r"\[?channel ?(\d{1,4})\b\]?", re.IGNORECASE)
# What may stand between a recording's name and the suffix: the times of a part, channels, and a language.
_NAME = re.compile(
    r"(?P<part>\.[\d.]+-[\d.]+s)?(?:\.channel(?:s|(?P<channel>\d{1,4})))?(?:\.[a-z]{2,3}(?:[-_][a-z0-9]{2,8})*)?"
)

Line = tuple[int, str]


class Cue(NamedTuple):
    start: float
    duration: float
    text: str
    speaker: str | None
    channel: int | None
    file: Path
    line: int
    voice: str | None = None  # its first speaker's label, which may be a role that names no `speaker`

    @property
    def origin(self) -> str:
        return f"{self.file}:{self.line}"


class Subtitles(NamedTuple):
    path: Path
    part: str | None
    channel: int | None


def subtitles_by_recording(files: Iterable[Path], audio: Iterable[Path]) -> dict[Path, list[Subtitles]]:
    """`a.wav` has `a.srt`, `a.wav.srt`, `a.en.vtt`, `a.channel1.srt` or `a.1.5-4s.srt`. The longest name wins."""
    named, found = defaultdict(list), defaultdict(list)
    for path in audio:
        for name in (path.stem, path.name):
            named[path.parent, name.casefold()].append(path)
    for path in (path for path in files if path.suffix.lower() in SUBTITLE_SUFFIXES):
        stem = path.stem.casefold()
        for end in (end for end in range(len(stem), 0, -1) if stem[end : end + 1] in ("", ".")):
            if (path.parent, stem[:end]) in named and (tags := _NAME.fullmatch(stem, end)):
                for recording in named[path.parent, stem[:end]]:
                    found[recording].append(
                        Subtitles(path, tags["part"], int(tags["channel"]) if tags["channel"] else None)
                    )
                break
    return found


def cues_in(files: Iterable[Subtitles], reading: Reading) -> list[Cue]:
    """Those of one recording. Two files for the same stretch of it must agree: either could be the corrected one."""
    first: dict[tuple[str | None, int | None], tuple[Path, list[Cue]]] = {}
    for path, part, channel in files:
        cues = [cue._replace(channel=channel) if cue.channel is None else cue for cue in read_cues(path, reading)]
        other, same = first.setdefault((part, channel), (path, cues))
        if [cue[:3] for cue in cues] != [cue[:3] for cue in same]:
            raise InputError(f"{other.name} and {path.name} are both its subtitles, and they differ. Move one away.")
    return [cue for _, cues in first.values() for cue in cues]


def read_cues(path: Path, reading: Reading) -> list[Cue]:
    """Those with words. A bad one is added to `reading.problems`."""
    cues = []
    for (number, times), *lines in _cue_lines(path):
        with reading.row(f"{path}:{number}"):
            if (cue := _cue(times, "\n".join(line for _, line in lines), path, number)) is not None:
                cues.append(cue)
    return list(_without_names(_unrolled(cues)))


def _unrolled(cues: list[Cue]) -> list[Cue]:
    """Roll-up captions, as YouTube's are, open each cue with the last lines of the one before."""
    lines = [[line.strip() for line in cue.text.split("\n")] for cue in cues]
    new = lines[:1] + [
        next(own[n:] for n in range(len(own), -1, -1) if n == 0 or own[:n] == last[-n:])
        for last, own in pairwise(lines)
    ]
    shortened = [kept for kept, own in zip(new, lines, strict=True) if kept != own]
    if 2 * len(shortened) < len(cues) or not any(shortened):  # someone said "No." twice
        return cues
    return [cue._replace(text="\n".join(kept)) for cue, kept in zip(cues, new, strict=True) if kept]


def _without_names(cues: list[Cue]) -> Iterator[Cue]:
    """Any line of a cue may open with its speaker's name."""
    marked, numbers = turns_by_row([line for cue in cues for line in cue.text.split("\n")], are_cues=True), count()
    for cue in cues:
        turns = [turn for line in cue.text.split("\n") for turn in marked.get(next(numbers), [Turn(None, line)])]
        if text := spoken(turns):
            names = [Turn(cue.speaker, text)] if cue.speaker else [turn for turn in turns if turn.speaker]
            yield cue._replace(text=text, speaker=sole_speaker(names), voice=names[0].speaker if names else None)


def _cue_lines(path: Path) -> list[list[Line]]:
    """Each cue's line of times, then its text. A blank line between cues may be missing, and one within a cue stray."""
    cues: list[list[Line]] = []
    is_vtt, stray = False, None
    for block in _blocks(path):
        is_vtt = is_vtt or block[0][1].startswith("WEBVTT")
        times = [n for n, (_, line) in enumerate(block) if _MEANT_AS_TIMES.match(line)]
        is_comment = is_vtt and _NOT_A_CUE.match(block[0][1])
        for n, (number, line) in enumerate(block):
            if n in times:
                if n == 0 and cues and len(cues[-1]) > 2 and cues[-1][-1][1].isdecimal() and not is_vtt:
                    cues[-1].pop()  # this cue's number, in a file with a blank line after every line
                cues.append([(number, line)])
            elif (n + 1 in times and (line.isdecimal() or (is_vtt and n == 0))) or (
                is_comment and n < min(times or [n + 1])
            ):
                continue  # a cue's number or name, or a comment
            elif cues:
                cues[-1].append((number, line))
            else:
                stray = stray or number
    if stray and not cues:
        raise InputError(f"{path}:{stray}: holds no cue. Each needs a line such as 00:00:01,500 --> 00:00:04,000.")
    return cues


def _blocks(path: Path) -> Iterator[list[Line]]:
    lines = ((number, line.strip().strip("\ufeff")) for number, line in read_lines(path))
    return (list(block) for has_text, block in groupby(lines, key=lambda line: bool(line[1])) if has_text)


def _cue(times: str, written: str, file: Path, line: int) -> Cue | None:
    if not (match := _TIMES.fullmatch(times)):
        raise InputError(f"the times are {times[:60]!r}. Write them as 00:00:01,500 --> 00:00:04,000.")
    voices = {" ".join(_unescaped(name).split()) for name in _VOICE.findall(written)}
    voice = voices.pop() if len(voices) == 1 else None
    text = _unescaped(_MARKUP.sub("", _LINE_BREAK.sub("\n", written))).strip()
    if channel := _CHANNEL.fullmatch(voice or ""):
        voice = None
    elif text.startswith("[") and (channel := _CHANNEL.match(text)):
        text = text[channel.end() :].strip()
    if not text:
        return None
    start, end = (_seconds(*match.groups("0")[first : first + 4]) for first in (0, 4))
    return Cue(start, round(span(start, end), 6), text, voice, int(channel[1]) if channel else None, file, line)


def _seconds(hours: str, minutes: str, seconds: str, fraction: str) -> float:
    return round(3600 * int(hours) + 60 * int(minutes) + float(f"{seconds}.{fraction}"), 6)


def _unescaped(text: str) -> str:
    return _ENTITY.sub(lambda entity: html.unescape(entity[0]), text).replace(WORD_JOINER, "")
