"""Reads typed-up speech as turns, less what nobody said: speakers' names, time stamps and headings.

"Anna: hello" and "Beware: wet paint" look alike, so a name needs evidence: it is a role such as "Speaker 1", it has a
time stamp, or names open line after line. Tags such as `[inaudible]` stay in the text.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from speech_da.typed_lines import (
    FIELD,
    FURNITURE,
    Label,
    ends_sentence,
    has_stamp,
    is_role,
    labels_within,
    read_line,
    without_stamps,
)

# The share of lines that recurring names must open: in one transcript, whose turns may be long and wrapped; among rows,
# where a few sentences have a colon anyway; and where the names lack their colon or their capitals.
_IN_A_TRANSCRIPT, _AMONG_ROWS, _IF_DOUBTFUL = 0.02, 0.2, 0.25
_LONGEST_HEADER = 30  # lines
_CUE_NAME = re.compile(r"^\S+\r?\n(?=[\d:.,]+ --> )", re.MULTILINE)
_VOICE = re.compile(r"<v ([^<>\n]+)>")


class Turn(NamedTuple):
    """`text` keeps its line breaks."""

    speaker: str | None
    text: str


class _Line(NamedTuple):
    text: str
    label: Label | None


def turns(text: str) -> list[Turn]:
    """Those of one transcript."""
    return turns_by_row([text]).get(0, [Turn(None, text.strip())] if text.strip() else [])


def turns_by_row(texts: Sequence[str | None], are_cues: bool = False) -> dict[int, list[Turn]]:
    """The turns of those `texts` that hold more than speech, by their index. A name in many is known in all."""
    rows = {
        n: _lines(text) for n, text in enumerate(texts) if text and (":" in text or "\n" in text or "\uff1a" in text)
    }
    labels = [label for lines in rows.values() if (label := next((each.label for each in lines if each.text), None))]
    common = _speakers(labels, sum(map(bool, texts)), _IN_A_TRANSCRIPT if are_cues else _AMONG_ROWS)
    if are_cues:  # where a name in capitals is the rule, or one in front of every cue
        is_rule = len(labels) > max(1, len(texts) / 2)
        common |= {label.key for label in labels if not label.is_doubtful and (is_rule or label.name.isupper())}
    found = {n: _turns(lines, common) for n, lines in rows.items()}
    return {n: each for n, each in found.items() if spoken(each) != " ".join((texts[n] or "").split())}


def spoken(turns: Iterable[Turn]) -> str:
    """On one line."""
    return " ".join(word for turn in turns for word in turn.text.split())


def sole_speaker(turns: Iterable[Turn]) -> str | None:
    """The one who says all of it, if their name would tell them in another recording too."""
    speakers = {turn.speaker for turn in turns}
    speaker = speakers.pop() if len(speakers) == 1 else None
    return None if speaker is None or is_role(speaker) else speaker


def _lines(text: str) -> list[_Line]:
    if "-->" in text:  # subtitles that are read as text
        text = _VOICE.sub(r"\1: ", _CUE_NAME.sub("", text)).replace("</v>", "")
    lines = [line.strip().strip("\ufeff") for line in text.strip().splitlines()]
    if len(lines) == 1:
        line, label = read_line(lines[0], is_timed=False)
        return [_Line(line, None if label and label.is_alone else label)]
    is_timed = any(":" in line and has_stamp(line) for line in lines)
    read = [_Line(*read_line(line, is_timed)) for line in lines if not FURNITURE.fullmatch(line)]
    for n, following in pairwise([*(n for n, line in enumerate(read) if line.text), None]):
        if n is not None and (label := read[n].label) and label.is_alone:  # a list of phrases is no list of names
            is_name = following and (is_timed or ends_sentence(read[following].text)) and not label.name.islower()
            read[n] = _Line(read[n].text, label if is_name else None)
    return read


def _speakers(labels: Sequence[Label], lines: int, share: float) -> set[str]:
    """Those `labels` that name someone, of a text with so many `lines`."""
    counts = Counter(label.key for label in labels)
    speakers = {label.key for label in labels if label.is_sure}
    plain = [label.key for label in labels if not label.is_doubtful]
    for names, least in ((plain, share), ([label.key for label in labels], _IF_DOUBTFUL)):
        recurring = [name for name in names if counts[name] > 1]
        if len(recurring) >= least * lines and (names is plain or len(set(recurring)) > 1):
            speakers.update(recurring)
    known = sum(name in speakers for name in plain)
    is_dialogue = known >= max(len(plain) / 2, share * lines)  # in which someone may speak only once
    return speakers | set(plain) if is_dialogue or 2 <= len(plain) == lines <= 3 else speakers


def _own_speakers(lines: Sequence[_Line]) -> set[str]:
    labels = [line.label for line in lines if line.label]
    if len(lines) != 1:
        return _speakers(labels, sum(bool(line.text) for line in lines), _IN_A_TRANSCRIPT)
    # Its line breaks may have been lost. Without a label in front, "There are two ways. A: wait." is speech.
    speech = labels[0].speech if labels else lines[0].text
    within = {end: each for start, end, each in reversed([*labels_within(speech)]) if ends_sentence(speech, start)}
    later = [label._replace(is_sure=label.is_sure and bool(labels)) for label in within.values()]
    return _speakers(labels + later, 1 + len(later), _IN_A_TRANSCRIPT)


def _turns(lines: list[_Line], common: set[str]) -> list[Turn]:
    own = _own_speakers(lines)

    def is_known(label: Label) -> bool:
        return label.key in own or label.key in common

    lines = [line if line.label and is_known(line.label) else _Line(line.text, None) for line in lines]
    if len(lines) > 1 and any(line.label for line in lines):
        lines = _without_headings(lines)
    parts: list[tuple[str | None, list[str]]] = [(None, [])]
    for text, label in lines:
        if label:
            parts.append((label.name, []))
        speech, taken = label.speech if label else text, 0
        for start, end, later in labels_within(speech):
            # "Vitamin D: it helps" is speech, but a turn that lost its line break starts as the first one does.
            is_run_on = label and len(lines) == 1 and later.name != parts[-1][0] and (later.is_sure or is_known(later))
            is_run_on = is_run_on and later.speech.islower() == speech[:1].islower()
            if start >= taken and (is_run_on or (is_known(later) and ends_sentence(speech, start))):
                parts[-1][1].append(speech[taken:start])
                parts.append((later.name, []))
                taken = end
        parts[-1][1].append(speech[taken:])
    found = (Turn(name, "\n".join(filter(None, map(without_stamps, said)))) for name, said in parts)
    return [turn for turn in found if turn.text]


def _without_headings(lines: list[_Line]) -> list[_Line]:
    """A dialogue's header, and the titles between its turns."""
    paragraphs = [list(group) for has_text, group in groupby(lines, lambda line: bool(line.text)) if has_text]
    kept: list[_Line] = []
    for paragraph, following in zip(paragraphs, [*paragraphs[1:], None], strict=True):
        if not kept:
            paragraph = _without_header(paragraph, is_last=not following)
        elif len(paragraph) == 1 and following and following[0].label and _is_title(paragraph[0], kept[-1]):
            continue
        kept += paragraph
    return kept


def _without_header(paragraph: list[_Line], is_last: bool) -> list[_Line]:
    """Among fields such as "Date:", "Interviewer: Ana Ruiz" is one too."""
    fields = [n for n, line in enumerate(paragraph[:_LONGEST_HEADER]) if FIELD.match(line.text)]
    if fields and not any(line.label and ends_sentence(line.text) for line in paragraph[: fields[-1]]):
        paragraph = paragraph[fields[-1] + 1 :]
    is_cast = len(paragraph) > 1 or fields
    if not is_last and is_cast and all(line.label and _is_in_capitals(line.label.speech) for line in paragraph):
        return []
    first = next((n for n, line in enumerate(paragraph) if line.label), len(paragraph))
    before = " ".join(line.text for line in paragraph[:first])
    is_speech = before[:1].islower() or ends_sentence(before) or first > _LONGEST_HEADER
    return paragraph if is_speech else paragraph[first:]


def _is_title(line: _Line, before: _Line) -> bool:
    return not line.label and _is_in_capitals(line.text) and ends_sentence(before.text)


def _is_in_capitals(text: str) -> bool:
    """As a title or a name is: "History of the Illness"."""
    words = text.strip("*_ ").split()
    has_capitals = words and not words[0].islower() and not any(len(word) > 3 and word.islower() for word in words)
    return bool(has_capitals) and len(words) <= 8 and not ends_sentence(text)
