"""Whisper as a `Transcriber`, so that users can measure a teacher before they learn from it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NoReturn

import torch

from speech_da.audio.clips import Samples, read_clip
from speech_da.audio.pauses import cut_at_pauses
from speech_da.checkpoint import split_name
from speech_da.errors import InputError
from speech_da.inference.transcriber import Clip, Transcriber, lock_of
from speech_da.manifest import Utterance
from speech_da.models.whisper import WINDOW_SECONDS, Whisper
from speech_da.text import Vocabulary
from speech_da.text.transcript import Word, shifted


class WhisperTranscriber(Transcriber):
    vocabulary = Vocabulary(("", *(f"<0x{byte:02X}>" for byte in range(256))))  # it can write any text

    def __init__(self, name: str, device: torch.device, suta: bool, vad: bool | None) -> None:
        self._name, self.device, self.vad = name, device, vad
        if suta:
            self._refuse()
        self.language = split_name(name).language or "en"
        self._whisper = Whisper(name, device, self.language)

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise InputError(f"{self._name}: is Whisper, and --lm, hot words and --suta need a CTC model. Leave them out.")

    use_language_model = use_hot_words = _refuse

    def _is_clip(self, seconds: float) -> bool:
        """It makes words up for silence, which cutting at pauses leaves out."""
        return False

    def _words_in_clips(self, clips: Sequence[Clip]) -> list[list[Word]]:
        return [[word for word in self._words_in(clip.samples) if word.end > clip.context_seconds] for clip in clips]

    def _words_in_stretches(self, stretches: Iterable[Utterance]) -> Iterator[tuple[float, list[Word]]]:
        for piece in (piece for stretch in stretches for piece in cut_at_pauses(stretch, WINDOW_SECONDS)):
            yield piece.offset + piece.duration, shifted(self._words_in(read_clip(piece)), piece.offset)

    def _words_in(self, samples: Samples) -> list[Word]:
        with lock_of(self):
            return self._whisper.words([samples], timed=True)[0]
