"""Timed words as the turns of a conversation, and as paragraphs to read."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, groupby

from speech_da.text.cues import PAUSE_SECONDS, ends_sentence
from speech_da.text.transcript import Word, text_of

_TURN_WORDS, _UNNAMED_WORDS = 300, 60  # after which a paragraph looks for its end


def turns_of(words: Sequence[Word]) -> list[list[Word]]:
    """In order of their start. Where two channels speak at once, each phrase stays whole."""
    phrases: list[list[Word]] = []
    for word in sorted(words, key=lambda word: word.channel or 0):
        if phrases and _who(word) == _who(phrases[-1][0]) and word.start - phrases[-1][-1].end < PAUSE_SECONDS:
            phrases[-1].append(word)
        else:
            phrases.append([word])
    phrases.sort(key=lambda phrase: phrase[0].start)
    return [list(chain(*own)) for _, own in groupby(phrases, lambda phrase: _who(phrase[0]))]


def as_turns(words: Sequence[Word]) -> list[str]:
    """A line for each change of channel, such as `channel 0: good morning`."""
    return [f"channel {turn[0].channel}: {text_of(turn)}" for turn in turns_of(words)]


def paragraphs_of(words: Sequence[Word]) -> list[list[Word]]:
    """One for each turn, and more for a very long one."""
    return [capitalised(part) for turn in turns_of(words) for part in _readable(turn)]


def as_paragraphs(words: Sequence[Word]) -> list[str]:
    """Such as `[00:01:05] Ana: Good morning.`"""
    return ["".join(heading(paragraph)) + text_of(paragraph) for paragraph in paragraphs_of(words)]


def heading(paragraph: Sequence[Word]) -> tuple[str, str]:
    """Its time, and its speaker if there is one."""
    minutes, seconds = divmod(int(paragraph[0].start), 60)
    speaker = paragraph[0].speaker
    return f"[{minutes // 60:02}:{minutes % 60:02}:{seconds:02}] ", f"{speaker}: " if speaker else ""


def capitalised(words: list[Word]) -> list[Word]:
    """At the start, and after each sentence. A word such as "iPhone" has the capitals that it should."""
    opens = [True, *(ends_sentence(word.text) and not word.text.endswith(("..", "etc.")) for word in words)]
    return [
        replace(word, text=word.text[0].upper() + word.text[1:]) if is_first and word.text.islower() else word
        for word, is_first in zip(words, opens, strict=False)
    ]


def _who(word: Word) -> tuple[int | None, str | None]:
    return word.channel, word.speaker


def _readable(turn: list[Word]) -> Iterator[list[Word]]:
    most, first = _TURN_WORDS if turn[0].speaker else _UNNAMED_WORDS, 0
    for place in range(1, len(turn)):
        signs = ends_sentence(turn[place - 1].text) + (turn[place].start - turn[place - 1].end >= PAUSE_SECONDS)
        if signs and place - first >= (most if signs == 2 else 2 * most):
            yield turn[first:place]
            first = place
    yield turn[first:]
