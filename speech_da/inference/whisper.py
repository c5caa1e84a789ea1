"""Whisper behind a `Recognizer`'s methods, so that users can measure a teacher before they learn from it."""

from collections.abc import Sequence
from typing import Any, NoReturn

from torch import nn

from speech_da.audio.clips import Samples, read_clip, seekable
from speech_da.audio.pauses import cut_at_pauses
from speech_da.audio.voice_activity import stretches_of_speech
from speech_da.errors import InputError
from speech_da.heads import CTCHead
from speech_da.inference.recognizer import Recognizer
from speech_da.inference.transcriber import CLIP_SECONDS, Clip, Progress, lock_of
from speech_da.manifest import Utterance
from speech_da.models.whisper import WINDOW_SECONDS, Whisper, shifted
from speech_da.text import Vocabulary
from speech_da.text.transcript import Word

_ANY_TEXT = Vocabulary(("", *(f"<0x{byte:02X}>" for byte in range(256))))


class _NoFrames(nn.Module):
    """No audio is short enough to be a clip for it, so all is heard as a recording."""

    max_seconds, router = -1.0, None


class WhisperRecognizer(Recognizer):
    has_loss = False

    def __init__(self, name: str, device: str | None, suta: bool, vad: bool | None) -> None:
        super().__init__(_NoFrames(), CTCHead(1, _ANY_TEXT), device, vad=vad)
        self._name = name
        if suta:
            self._refuse()
        self._whisper = Whisper(name, self.device, "en")

    def use_language_model(self, *_: Any, **__: Any) -> NoReturn:
        self._refuse()

    def use_hot_words(self, *_: Any, **__: Any) -> NoReturn:
        self._refuse()

    def _refuse(self) -> NoReturn:
        raise InputError(f"{self._name}: is Whisper, and --lm, hot words and --suta need a CTC model. Leave them out.")

    def _words_in_clips(self, clips: Sequence[Clip]) -> list[list[Word]]:
        return [[word for word in self._words_in(clip.samples) if word.end > clip.context_seconds] for clip in clips]

    def _words_in(self, samples: Samples) -> list[Word]:
        with lock_of(self.encoder):
            return self._whisper.words([samples], timed=True)[0]

    def _words_in_recording(self, recording: Utterance, on_progress: Progress | None = None) -> list[Word]:
        words = []
        with seekable(recording) as audio:
            detects = audio.duration > CLIP_SECONDS if self.vad is None else self.vad
            for stretch in stretches_of_speech(audio) if detects else [audio]:
                for piece in cut_at_pauses(stretch, WINDOW_SECONDS):
                    start = piece.offset - audio.offset
                    words += shifted(self._words_in(read_clip(piece)), start)
                    if on_progress:
                        on_progress(start + piece.duration, audio.duration)
        return words
