"""From audio in any form to words. A subclass has the model."""

import logging
import math
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple, overload
from weakref import WeakKeyDictionary

import torch

from speech_da.audio.clips import SAMPLE_RATE, audio_seconds, read_audio, seekable
from speech_da.audio.identity import Speech
from speech_da.audio.reader import Samples
from speech_da.audio.sources import Audio, is_several, opened, written
from speech_da.audio.voice_activity import stretches_of_speech
from speech_da.batch import Voice
from speech_da.decoding.beam_search import BeamSearch
from speech_da.decoding.decoder import Decoder
from speech_da.errors import InputError, bullet_list
from speech_da.hierarchy import parts_of
from speech_da.inference.stream import Stream
from speech_da.manifest import Utterance
from speech_da.models.accent_adapters import Router
from speech_da.models.learned import learned_by
from speech_da.speakers.choice import parse_count, parse_names
from speech_da.speakers.diarising import with_speakers
from speech_da.speakers.encoder import voice_encoder
from speech_da.speakers.naming import Known, Naming
from speech_da.speakers.sides import Sides
from speech_da.text import Vocabulary
from speech_da.text.paragraphs import as_paragraphs
from speech_da.text.scoring import Score, score_transcript
from speech_da.text.transcript import Word, shifted, text_of

log = logging.getLogger(__name__)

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
    """`vad` says whether to skip what is not speech; None does so in recordings but not in clips.

    Threads may share one. The `use_` methods change it for all of them.
    """

    device: torch.device
    vocabulary: Vocabulary
    vad: bool | None
    selection: str | None = None  # how its checkpoint was chosen, if it was
    search: BeamSearch | None = None  # decodes in place of the greedy rule
    decoder: Decoder | None = None  # its run's, whether or not other decoding was asked for since
    terms: tuple[str, ...] = ()  # its run's
    tuned_on = Speech()  # what chose the search's weights, and so cannot judge it
    router: Router | None = None  # if it has adapters for accents
    suta = bfloat16 = eight_bit = False
    _loaded_from: str | None = None

    @cached_property
    def learned(self) -> Speech:
        """The speech that it was trained on, as far as that was done with this package."""
        return learned_by(self._loaded_from) if self._loaded_from else Speech()

    @overload
    def transcribe(self, path: list[Any], *options: Any, **named: Any) -> list[str]: ...
    @overload
    def transcribe(self, path: Audio, *options: Any, **named: Any) -> str: ...
    def transcribe(self, path: Any, *options: Any, **named: Any) -> str | list[str]:
        """The text of `words`, which takes the same arguments. With `speakers`, it is in timed paragraphs."""

        def text(words: Sequence[Word]) -> str:
            return text_of(words) if named.get("speakers") is None else "\n\n".join(as_paragraphs(words))

        words = self.words(path, *options, **named)
        return list(map(text, words)) if is_several(path) else text(words)

    @overload
    def words(self, path: list[Any], *options: Any, **named: Any) -> list[list[Word]]: ...
    @overload
    def words(self, path: Audio, *options: Any, **named: Any) -> list[Word]: ...
    def words(
        self,
        path: Any,
        accent: str | None = None,
        speaker: str | None = None,
        channel: int | None = None,
        on_progress: Progress | None = None,
        *,
        sample_rate: int | None = None,
        speakers: int | str | None = None,
        names: str | Sequence[str] = (),
        voices: str | os.PathLike[str] | Known | None = None,
    ) -> list[Word] | list[list[Word]]:
        """What is said in audio of any length, on one `channel` or on all of them mixed, with times and confidences.

        `path` may also be a file's bytes, an open file, an array or tensor at `sample_rate`, or a pair of an array
        and its rate. A list of these is batched, and gives a list. A model with adapters for `accent` or `speaker`
        uses them. `on_progress` is told a recording's seconds done, and its total.

        With `speakers`, "auto" or their number, each word has its `speaker`. `names` are theirs, in the order in which
        they first speak. The file `voices` keeps those, and names the people that it already knows.
        """
        voice, several = _voice(accent, speaker), is_several(path)
        if speakers is not None:
            count = parse_count(speakers, "speakers")
            naming = Naming(parse_names(names, count), voices)
            if several and naming.names:
                raise InputError("names: follow the order in which people speak in one recording. Give one at a time.")
            hear = partial(self._by_speaker, voice, channel, on_progress, sample_rate, count, naming)
            return list(map(hear, path)) if several else hear(path)
        if names or voices:
            raise InputError('names and voices say who speaks. Add speakers="auto".')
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
                else:
                    origin = "" if isinstance(each, str | os.PathLike) else name
                    with nullcontext(audio) if isinstance(audio, str) else written(audio, name) as file:
                        row = Utterance(str(file), seconds, speaker=speaker, accent=accent, origin=origin)
                        row = replace(row, channel=channel if file is audio else None)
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

    def transcripts(self, utterances: Sequence[Utterance]) -> list[str]:
        """The words in each utterance, in order."""
        return [text_of(self._words_in_recording(u)) for u in utterances]

    def score(self, utterances: Sequence[Utterance], on_progress: Callable[[int], None] | None = None) -> list[Score]:
        """A score for each transcribed utterance, in order. `on_progress` is told how many more are done."""
        self.require_not_tuned_on(utterances)
        scores = {}
        for row, score in self._scores(utterances):
            scores[row] = score
            if on_progress:
                on_progress(1)
        return [scores[row] for row in range(len(utterances))]

    def require_not_tuned_on(self, utterances: Sequence[Utterance]) -> None:
        if shared := [u.name for u in utterances if u in self.tuned_on]:
            raise InputError(
                f"The language model was tuned on {len(shared)} of the clips that are scored, which would flatter "
                f"them. Tune on other speech.{bullet_list(shared)}"
            )

    def knows_speaker(self, accent: str, speaker: str) -> bool:
        router = self.router
        return bool(router and router.speakers and router.hierarchy.has_own((*parts_of(accent), speaker)))

    def note_unknown(self, accents: Iterable[str]) -> None:
        """Says which accents a model with adapters for each has none for."""
        if not (router := self.router) or router.hierarchy.levels == ((),):
            return
        if unknown := ", ".join(sorted({accent for accent in accents if not router.hierarchy.knows(accent)})):
            known = ", ".join(router.accents)
            log.info("The model has no adapters of their own for %s. Its accents are: %s.", unknown, known)

    def _by_speaker(
        self,
        voice: Voice,
        channel: int | None,
        on_progress: Progress | None,
        sample_rate: int | None,
        count: int | None,
        naming: Naming,
        given: Audio,
    ) -> list[Word]:
        voice_encoder()  # a failed download should not cost the transcript's time
        with (
            opened(given, sample_rate, channel, "The audio") as audio,
            nullcontext(audio) if isinstance(audio, str) else written(audio, "The audio") as file,
        ):
            recording = Utterance(str(file), audio_seconds(file), channel=channel if file is audio else None)
            sides = Sides(recording)
            heard = {each: self.words(file, voice.accent, voice.speaker, each, on_progress) for each in sides.channels}
            words = with_speakers(recording, sides.without_echoes(heard), count, naming)
        return words if channel is None else [replace(word, channel=channel) for word in words]

    def _scores(self, utterances: Sequence[Utterance]) -> Iterator[tuple[int, Score]]:
        """Each with its position, in any order."""
        return enumerate(self._scored(u, self._words_in_recording(u)) for u in utterances)

    def _scored(self, utterance: Utterance, words: Sequence[Word], ctc_loss: float | None = None) -> Score:
        nats = math.inf if ctc_loss is None else ctc_loss
        score = score_transcript(utterance.text or "", text_of(words), nats, can_write=self.vocabulary.can_write)
        return replace(score, times=[word.start for word in words for _ in word.text.split()], heard=words)

    def _words_in_recording(self, recording: Utterance, on_progress: Progress | None = None) -> list[Word]:
        """Times count from its own start."""
        with seekable(recording) as audio:
            words = []
            for end, heard in self._words_in_stretches(self._stretches(audio)):
                words += shifted(heard, -audio.offset)
                if on_progress:
                    on_progress(end - audio.offset, audio.duration)
        if not words and self.vad is not False:
            log.warning("No speech was found in %s. If it holds some, pass --no-vad.", recording.name)
        return words

    def _stretches(self, audio: Utterance) -> Iterable[Utterance]:
        is_short = self.vad is None and audio.duration <= CLIP_SECONDS
        return [audio] if self.vad is False or is_short else stretches_of_speech(audio)

    @abstractmethod
    def _is_clip(self, seconds: float) -> bool:
        """Whether audio so long is heard whole, as it is."""

    @abstractmethod
    def _words_in_clips(self, clips: Sequence[Clip]) -> list[list[Word]]: ...

    @abstractmethod
    def _words_in_stretches(self, stretches: Iterable[Utterance]) -> Iterator[tuple[float, list[Word]]]:
        """Part after part, the time that it has reached and the words, all counted from the file's start."""


def _voice(accent: object, speaker: object) -> Voice:
    if not (isinstance(accent, str | None) and isinstance(speaker, str | None)):
        raise InputError(f"accent={accent!r}, speaker={speaker!r}: these are names. Give a rate as sample_rate=16000.")
    return Voice(accent, speaker)
