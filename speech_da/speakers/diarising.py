"""Gives each word of a recording its speaker."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from speech_da.audio.clips import seekable
from speech_da.audio.pauses import part_of
from speech_da.manifest import Utterance
from speech_da.speakers.clusters import Seconds, summed, unit, voices_among
from speech_da.speakers.encoder import Prints
from speech_da.speakers.naming import Naming
from speech_da.speakers.phrases import phrases_of, prints_of, spans_of
from speech_da.speakers.sides import Heard
from speech_da.text.cues import ends_sentence
from speech_da.text.paragraphs import turns_of
from speech_da.text.transcript import Word

Phrases = list[Sequence[Word]]

_WITHIN_A_SENTENCE = 0.02  # what a change of speaker costs there, in a print's cosine times its seconds


def with_speakers(recording: Utterance, heard: Heard, count: int | None, naming: Naming) -> list[Word]:
    """Turn after turn. Without a `count`, it is found. Several channels are the speakers, unless more are counted."""
    phrases, prints, seconds = _phrases(recording, heard)
    if not phrases:
        return []
    if len(heard) > 1 and (count or len(heard)) == len(heard):
        labels = np.array([phrase[0].channel for phrase in phrases])
    else:
        labels = _smoothed(phrases, prints @ voices_among(prints, seconds, count).T * seconds[:, None])
    by_start = labels[np.argsort([phrase[0].start for phrase in phrases], kind="stable")]
    numbers = {label: number for number, label in enumerate(dict.fromkeys(by_start))}
    labels = np.array([numbers[label] for label in labels])
    sums, totals = summed(prints, seconds, labels)
    names = naming.names_for(unit(sums), totals)
    named = [replace(word, speaker=names[label]) for own, label in zip(phrases, labels, strict=True) for word in own]
    return list(chain(*turns_of(named)))


def voice_of(recording: Utterance, words: Sequence[Word]) -> tuple[NDArray[np.float64], float]:
    """The print `[SIZE]` of one speaker's words, and the seconds that it rests on."""
    _, prints, seconds = _phrases(recording, {recording.channel: words})
    return unit(seconds @ prints), float(seconds.sum())


def _phrases(recording: Utterance, heard: Heard) -> tuple[Phrases, Prints, Seconds]:
    """Channel after channel."""
    phrases, prints, seconds = Phrases(), [], []
    for channel, words in heard.items():
        with seekable(replace(recording, channel=channel)) as audio:
            phrases += (own := phrases_of(words))
            clips = [part_of(audio, *span) for span in spans_of(own, audio.duration)]
            prints.append(prints_of(clips))
            seconds += [clip.duration for clip in clips]
    return phrases, np.concatenate(prints), np.array(seconds)


def _smoothed(phrases: Phrases, scores: NDArray[np.float64]) -> NDArray[np.intp]:
    """The best path through `[phrases, voices]`. A short phrase's print says little, so its neighbours count too."""
    totals, came_from = scores[0], []
    for before, own in zip(phrases, scores[1:], strict=False):
        cost = 0 if ends_sentence(before[-1].text) else _WITHIN_A_SENTENCE
        came_from.append(np.where(totals >= totals.max() - cost, np.arange(len(own)), totals.argmax()))
        totals = np.maximum(totals, totals.max() - cost) + own
    path = [totals.argmax()]
    for earlier in reversed(came_from):
        path.append(earlier[path[-1]])
    return np.array(path[::-1])
