"""From audio in any form to words. A subclass has the model."""

import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, overload
from weakref import WeakKeyDictionary

from speech_da.audio.clips import SAMPLE_RATE, audio_seconds, read_audio
from speech_da.audio.reader import Samples
from speech_da.audio.sources import Audio, is_several, opened, written
from speech_da.batch import Voice
from speech_da.errors import InputError
from speech_da.inference.stream import Stream
from speech_da.manifest import Utterance
from speech_da.text.transcript import Word, text_of

CLIP_SECONDS = 40  # anything longer is a recording, and is heard in windows
_HELD_SECONDS = 240  # of a list's clips at once: an hour's output in 16,384 classes would take 3 GB
_LOCKS: WeakKeyDictionary[object, threading.Lock] = WeakKeyDictionary()

Progress = Callable[[float, float], None]


class Clip(NamedTuple):
    """`[samples]` at 16 kHz. The first `context_seconds` are heard, and give no words."""

    samples: Samples
    voice: Voice
    context_seconds: float = 0.0

    @property
    def seconds(self) -> float:
        return len(self.samples) / SAMPLE_RATE


def lock_of(model: object) -> threading.Lock:
    """Held while a model runs, since it keeps state: whose adapters to use, SUTA's weights, transformers' caches."""
    return _LOCKS.setdefault(model, threading.Lock())


class Transcriber(ABC):
    vad: bool | None
    _max_seconds: float

    @overload
    def transcribe(
        self,
        path: list[Any],
        accent: str | None = ...,
        speaker: str | None = ...,
        channel: int | None = ...,
        *,
        sample_rate: int | None = ...,
    ) -> list[str]: ...
    @overload
    def transcribe(
        self,
        path: Audio,
        accent: str | None = ...,
        speaker: str | None = ...,
        channel: int | None = ...,
        *,
        sample_rate: int | None = ...,
    ) -> str: ...
    def transcribe(
        self,
        path: Any,
        accent: str | None = None,
        speaker: str | None = None,
        channel: int | None = None,
        *,
        sample_rate: int | None = None,
    ) -> str | list[str]:
        """What is said in audio of any length, on one `channel` or on all of them mixed.

        `path` may also be a file's bytes, an open file, an array or tensor at `sample_rate`, or a pair of an array
        and its rate. A list of these is batched, and gives a list. A model with adapters for `accent` or `speaker`
        uses them.
        """
        words = self.words(path, accent, speaker, channel, sample_rate=sample_rate)
        return list(map(text_of, words)) if is_several(path) else text_of(words)

    @overload
    def words(
        self,
        path: list[Any],
        accent: str | None = ...,
        speaker: str | None = ...,
        channel: int | None = ...,
        on_progress: Progress | None = ...,
        *,
        sample_rate: int | None = ...,
    ) -> list[list[Word]]: ...
    @overload
    def words(
        self,
        path: Audio,
        accent: str | None = ...,
        speaker: str | None = ...,
        channel: int | None = ...,
        on_progress: Progress | None = ...,
        *,
        sample_rate: int | None = ...,
    ) -> list[Word]: ...
    def words(
        self,
        path: Any,
        accent: str | None = None,
        speaker: str | None = None,
        channel: int | None = None,
        on_progress: Progress | None = None,
        *,
        sample_rate: int | None = None,
    ) -> list[Word] | list[list[Word]]:
        """As `transcribe`, with times and confidences. `on_progress` is told a recording's seconds done, and total."""
        voice, several = _voice(accent, speaker), is_several(path)
        heard: dict[int, list[Word]] = {}
        clips: dict[int, Clip] = {}

        def keep(number: int, words: list[Word], seconds: float) -> None:
            heard[number] = [replace(w, end=min(w.end, max(w.start, seconds)), channel=channel) for w in words]

        def hear_clips() -> None:
            for (number, clip), words in zip(clips.items(), self._words_in_clips([*clips.values()]), strict=True):
                keep(number, words, clip.seconds)
            clips.clear()

        for number, each in enumerate(path if several else [path]):
            name = f"Item {number} of the list" if several else "The audio"
            with opened(each, sample_rate, channel, name) as audio:
                seconds = audio_seconds(audio) if isinstance(audio, str) else len(audio) / SAMPLE_RATE
                if self._is_clip(seconds):
                    clips[number] = Clip(read_audio(audio, channel=channel) if isinstance(audio, str) else audio, voice)
                elif isinstance(audio, str):
                    origin = "" if isinstance(each, str | os.PathLike) else name
                    row = Utterance(audio, seconds, speaker=speaker, accent=accent, origin=origin, channel=channel)
                    keep(number, self._words_in_recording(row, on_progress), seconds)
                else:
                    with written(audio, name) as file:
                        row = Utterance(str(file), seconds, speaker=speaker, accent=accent, origin=name)
                        keep(number, self._words_in_recording(row, on_progress), seconds)
            if sum(clip.seconds for clip in clips.values()) > _HELD_SECONDS:
                hear_clips()
        hear_clips()
        return [heard[number] for number in range(len(heard))] if several else heard[0]

    def stream(
        self,
        sample_rate: int = SAMPLE_RATE,
        *,
        delay: float | None = None,
        accent: str | None = None,
        speaker: str | None = None,
        channel: int | None = None,
    ) -> Stream:
        """Takes audio as it arrives. A sure word is final about `delay` seconds after it ends; by default, one."""
        voice = _voice(accent, speaker)

        def hear(samples: Samples, context_seconds: float) -> list[Word]:
            return self._words_in_clips([Clip(samples, voice, context_seconds)])[0]

        clip_seconds = CLIP_SECONDS if self._is_clip(CLIP_SECONDS) else 0
        return Stream(hear, sample_rate, delay, channel, self.vad is not False, clip_seconds)

    def _is_clip(self, seconds: float) -> bool:
        return seconds <= min(CLIP_SECONDS, self._max_seconds) and not self.vad

    @abstractmethod
    def _words_in_clips(self, clips: Sequence[Clip]) -> list[list[Word]]: ...

    @abstractmethod
    def _words_in_recording(self, recording: Utterance, on_progress: Progress | None = None) -> list[Word]:
        """Times count from its own start."""


def _voice(accent: object, speaker: object) -> Voice:
    if not (isinstance(accent, str | None) and isinstance(speaker, str | None)):
        raise InputError(f"accent={accent!r}, speaker={speaker!r}: these are names. Give a rate as sample_rate=16000.")
    return Voice(accent, speaker)
