"""What a client may send in a transcription session of OpenAI's Realtime protocol. Other fields are passed over."""

import io
from typing import Annotated, Any, Literal

import soundfile
from pydantic import Base64Bytes, BaseModel, BeforeValidator, Field

from speech_da.audio.arrays import checked_rate
from speech_da.audio.reader import Samples
from speech_da.inference.stream import checked_delay
from speech_da.serving.service import Hints

DELAYS = {"minimal": 0.5, "low": 1.0, "medium": 1.5, "high": 2.0, "xhigh": 3.0}
_TELEPHONE, _TELEPHONE_RATE = {"audio/pcmu": "ULAW", "audio/pcma": "ALAW"}, 8000


def _seconds(delay: Any) -> float | None:
    return None if delay is None else checked_delay(DELAYS.get(delay, delay) if isinstance(delay, str) else delay)


class Format(BaseModel):
    type: Literal["audio/pcm", "audio/pcmu", "audio/pcma"] = "audio/pcm"
    rate: Annotated[int, BeforeValidator(lambda rate: checked_rate(rate, "rate"))] = 24_000

    @property
    def sample_rate(self) -> int:
        return _TELEPHONE_RATE if self.type in _TELEPHONE else self.rate

    @property
    def bytes_a_second(self) -> int:
        return _TELEPHONE_RATE if self.type in _TELEPHONE else 2 * self.rate

    def decoded(self, data: bytes) -> bytes | Samples:
        """As a stream takes it."""
        if not (subtype := _TELEPHONE.get(self.type)):
            return data
        layout = {"format": "RAW", "subtype": subtype, "samplerate": _TELEPHONE_RATE, "channels": 1}
        return soundfile.read(io.BytesIO(data), dtype="float32", **layout)[0]


class Transcription(Hints):
    delay: Annotated[float | None, BeforeValidator(_seconds)] = None


class TurnDetection(BaseModel):
    type: Literal["server_vad", "semantic_vad"] = "server_vad"


class Input(BaseModel):
    format: Format = Format()
    transcription: Transcription | None = None
    turn_detection: TurnDetection | None = TurnDetection()


class _Audio(BaseModel):
    input: Input = Input()


class _Session(BaseModel):
    type: Literal["transcription"]
    audio: _Audio = _Audio()


class Event(BaseModel):
    type: Literal[
        "session.update", "input_audio_buffer.append", "input_audio_buffer.commit", "input_audio_buffer.clear"
    ]
    event_id: str | None = Field(None, max_length=512)
    audio: Base64Bytes | None = None
    session: _Session | None = None
