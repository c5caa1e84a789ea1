"""Times a typed transcript by a model's own words, and cuts it into clips."""

import copy
from bisect import bisect
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from speech_da.alignment.aligned import Aligned, Cause, LeftOut, SpokenWord
from speech_da.alignment.cutting import Span, cheapest_spans, cuts_between
from speech_da.alignment.links import Link, links_between
from speech_da.alignment.reading import TYPED_KEYS, turns_of
from speech_da.alignment.tokens import Token, as_written, count_words, heard_tokens, typed_tokens
from speech_da.audio.clips import check_bounds, temporary_copy
from speech_da.audio.files import measure
from speech_da.audio.pauses import part_of, power_of
from speech_da.errors import InputError
from speech_da.manifest import Utterance, require_transcripts, speaker_key
from speech_da.text.scripts import may_be_english
from speech_da.text.transcript import Word, text_of
from speech_da.typed import Turn
from speech_da.typed_lines import is_role

if TYPE_CHECKING:
    from speech_da.inference.transcriber import Progress, Transcriber

LONGEST_SECONDS = 15.0
_MOST_HOURS, _MOST_CHARACTERS = 3, 500_000
_SLACK_SECONDS = 60  # a recorder that is set to three hours stops a little after
_RUN_WORDS, _LEAST_SHARE = 10, 0.15  # a transcript is its recording's if that share of it agrees, in runs so long
_SECONDS_A_WORD = 0.3


def align(
    row: Utterance, model: "Transcriber", longest: float = LONGEST_SECONDS, on_progress: "Progress | None" = None
) -> Aligned:
    """Clips of at most `longest` seconds from a transcribed row. A transcript of other audio is refused."""
    require_alignable(row)
    if not (row.text or "").strip():
        return Aligned((), (), (), 0, 0)
    listener = copy.copy(model)
    listener.vad = bool(model.vad)  # what the detector missed could be neither timed nor checked
    with temporary_copy(row) as audio:
        words = listener.words(audio.audio_filepath, row.accent, row.speaker, None, on_progress)
        return align_words(replace(row, duration=min(row.duration, audio.duration)), words, power_of(audio), longest)


def require_alignable(row: Utterance) -> None:
    """What can be refused without a model."""
    require_transcripts([row], "aligning")
    if row.duration > 3600 * _MOST_HOURS + _SLACK_SECONDS:
        raise InputError(
            f"{row.name}: is {row.duration / 3600:.1f} hours long, and at most {_MOST_HOURS} can be aligned. "
            "Split the recording and its transcript."
        )
    if len(row.text or "") > _MOST_CHARACTERS:
        raise InputError(
            f"{row.name}: has over {_MOST_CHARACTERS:,} characters, too many for {_MOST_HOURS} hours. "
            "Keep only what is said in the recording."
        )
    check_bounds(row, measure(row.audio_filepath), as_clip=False)


def align_words(row: Utterance, words: Sequence[Word], power: NDArray[np.float64], longest: float) -> Aligned:
    """From what a model heard in the row, and the `[frames]` of its power, both timed from the row's start."""
    english = may_be_english(row.text or "")
    typed, heard = typed_tokens(_named_turns(row), english), heard_tokens(words, english)
    if not count_words(typed):
        return as_timed(row, usable=False)
    links = links_between(typed, heard)
    _require_agreement(row, links, len(typed), len(heard))
    spans = cheapest_spans(links, cuts_between(links, typed, heard, power, row.duration), typed, longest)
    used = [typed[links[span.links[0]].typed.start : links[span.links[-1]].typed.stop] for span in spans]
    middles = [(word.start + word.end) / 2 for word in words]
    return Aligned(
        tuple(_clip(row, span, tokens) for span, tokens in zip(spans, used, strict=True)),
        tuple(word for link in links for word in _timed(link, typed, heard, row)),
        tuple(_left_out(spans, links, typed, heard, row)),
        count_words(typed),
        sum(map(count_words, used)),
        tuple(text_of(words[bisect(middles, span.start) : bisect(middles, span.end)]) for span in spans),
    )


def is_timed(row: Utterance, longest: float = LONGEST_SECONDS) -> bool:
    """Whether it is a clip already, with times that someone gave it."""
    return not row.whole_file and row.duration <= longest


def as_timed(row: Utterance, usable: bool = True) -> Aligned:
    """A row that is a clip already, such as a subtitle's cue, taken on trust. Its words share its time evenly."""
    typed = typed_tokens(_named_turns(row), may_be_english(row.text or ""))
    start, end, count = row.offset, row.offset + row.duration, count_words(typed)
    words = tuple(_spread(typed, start, end))
    if usable and count == len(typed):
        return Aligned((row,), words, (), count, count)
    return Aligned((), words, (LeftOut(Cause.INAUDIBLE, start, end, row.text or "", ""),) if typed else (), count, 0)


def _named_turns(row: Utterance) -> list[Turn]:
    """A role such as "D" is someone else in the next recording, so it becomes "visit1/D"."""
    spellings: dict[str, str] = {}

    def named(name: str | None) -> str | None:
        name = name and spellings.setdefault(speaker_key(name), name)
        return f"{Path(row.audio_filepath).stem}/{name}" if name and is_role(name) else name or row.speaker

    return [Turn(named(name), text) for name, text in turns_of(row)]


def _require_agreement(row: Utterance, links: Sequence[Link], typed: int, heard: int) -> None:
    """Two talks on one subject share many phrases, but few long ones. Either text may cover only part of the other."""
    if not heard:
        raise InputError(f"{row.name}: the model hears no words in the recording. Check that it is the right one.")
    shorter = min(typed, heard)
    passages = groupby(links, lambda link: bool(link.cause) and max(len(link.typed), len(link.heard)) > 2)
    runs = [sum(min(len(link.typed), len(link.heard)) for link in run) for is_bad, run in passages if not is_bad]
    if sum(run for run in runs if run >= min(_RUN_WORDS, shorter / 3)) < _LEAST_SHARE * shorter:
        raise InputError(
            f"{row.name}: the transcript does not match what the model hears. Check that it belongs to that recording, "
            "and that the model knows its language."
        )


def _clip(row: Utterance, span: Span, tokens: Sequence[Token]) -> Utterance:
    speaker = Counter(token.speaker for token in tokens).most_common(1)[0][0]
    extra = {key: value for key, value in (row.extra or {}).items() if key not in TYPED_KEYS}
    clip = part_of(row, span.start, span.end)
    return replace(clip, text=as_written(tokens), speaker=speaker, typed=None, extra=extra or None)


def _timed(link: Link, typed: Sequence[Token], heard: Sequence[Token], row: Utterance) -> Iterator[SpokenWord]:
    """Words that the model missed are put beside their sentence, in the gap where they belong."""
    tokens, j = typed[link.typed.start : link.typed.stop], link.heard.start
    if link.cause in (Cause.ADDED, Cause.REWORDED) or not tokens:
        return
    if link.heard:
        start, end = heard[j].start, heard[link.heard[-1]].end
    else:
        start, end = heard[j - 1].end if j else 0.0, heard[j].start if j < len(heard) else row.duration
        start = min(start, end)
        if j == len(heard) or (j and tokens[-1].written[-1] in ".?!"):
            end = min(end, start + _SECONDS_A_WORD * len(tokens))
        else:
            start = max(start, end - _SECONDS_A_WORD * len(tokens))
    yield from _spread(tokens, row.offset + start, row.offset + end)


def _spread(tokens: Sequence[Token], start: float, end: float) -> Iterator[SpokenWord]:
    times = np.linspace(start, end, len(tokens) + 1).round(3).tolist()
    for token, (first, last) in zip(tokens, pairwise(times), strict=True):
        yield SpokenWord(token.written.strip(), first, last, token.speaker)


def _left_out(
    spans: Sequence[Span], links: Sequence[Link], typed: Sequence[Token], heard: Sequence[Token], row: Utterance
) -> Iterator[LeftOut]:
    """Each is put down to its largest fault."""
    ends = Span(range(0), 0.0, 0.0), Span(range(len(links), len(links)), row.duration, row.duration)
    for before, after in pairwise([ends[0], *spans, ends[1]]):
        between = links[before.links.stop : after.links.start]
        if any(link.typed or link.cause for link in between):
            worst = max(between, key=lambda link: (bool(link.cause), len(link.typed) + len(link.heard)))
            yield LeftOut(
                worst.cause or Cause.NO_CLIP,
                round(row.offset + before.end, 3),
                round(row.offset + after.start, 3),
                as_written(typed[i] for link in between for i in link.typed),
                as_written(heard[j] for link in between for j in link.heard),
            )
