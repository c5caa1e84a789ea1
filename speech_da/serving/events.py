"""What a client may send in a transcription session of OpenAI's Realtime protocol. Other fields are passed over."""

import io
from typing import Annotated, Any, Literal

import soundfile
from pydantic import Base64Bytes, BaseModel, BeforeValidator, Field, NonNegativeInt

from speech_da.audio.arrays import checked_rate
from speech_da.audio.reader import Samples
from speech_da.inference.stream import checked_delay
from speech_da.serving.service import Hints

DELAYS = {"minimal": 0.5, "low": 1.0, "medium": 1.5, "high": 2.0, "xhigh": 3.0}
_TELEPHONE, _TELEPHONE_RATE = {"audio/pcmu": "ULAW", "audio/pcma": "ALAW"}, 8000
_BETA_FORMATS = {"pcm16": "audio/pcm", "g711_ulaw": "audio/pcmu", "g711_alaw": "audio/pcma"}
_EAGERNESS = {"low": 1.6, "high": 0.4}  # seconds of silence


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
    """A pause alone ends a turn, so `semantic_vad` only chooses its length."""

    type: Literal["server_vad", "semantic_vad"] = "server_vad"
    threshold: float = Field(default=0.5, ge=0, le=1)
    prefix_padding_ms: NonNegativeInt = 300
    silence_duration_ms: NonNegativeInt = 800
    eagerness: Literal["low", "medium", "high", "auto"] = "auto"

    @property
    def silence_seconds(self) -> float:
        by_eagerness = self.type == "semantic_vad" and _EAGERNESS.get(self.eagerness)
        return by_eagerness or self.silence_duration_ms / 1000


class Input(BaseModel):
    format: Format = Format()
    transcription: Transcription | None = None
    turn_detection: TurnDetection | None = TurnDetection()

    def updated(self, changes: dict[str, Any]) -> "Input":
        """What is left out stays as it was. Null turns a part off, and puts any other field back to its default."""
        parts = {name: part and part.model_dump(exclude_unset=True) for name, part in self}
        for name in parts.keys() & changes.keys():
            if isinstance(part := changes[name], dict):
                part = {key: value for key, value in ((parts[name] or {}) | part).items() if value is not None}
            parts[name] = parts[name] if name == "format" and part is None else part
        return Input.model_validate(parts)

    def as_beta(self) -> dict[str, Any]:
        kind = next(name for name, own in _BETA_FORMATS.items() if own == self.format.type)
        return {
            "input_audio_format": kind,
            "input_audio_transcription": self.transcription and self.transcription.model_dump(exclude={"delay"}),
            "turn_detection": self.turn_detection and self.turn_detection.model_dump(),
            "client_secret": {"value": "", "expires_at": 0},  # clients require it
        }


class _Audio(BaseModel):
    input: dict[str, Any] | None = None


class _Session(BaseModel):
    """The fields after `audio` are those of the beta protocol."""

    type: Literal["transcription"] = "transcription"
    include: list[str] | None = None
    audio: _Audio | None = None
    input_audio_format: Literal["pcm16", "g711_ulaw", "g711_alaw"] | None = None
    input_audio_transcription: dict[str, Any] | None = None
    turn_detection: dict[str, Any] | None = None

    @property
    def changes(self) -> dict[str, Any]:
        """To an `Input`."""
        beta = {"input_audio_transcription": "transcription", "turn_detection": "turn_detection"}
        changes = {own: getattr(self, name) for name, own in beta.items() if name in self.model_fields_set}
        if self.input_audio_format:
            changes["format"] = {"type": _BETA_FORMATS[self.input_audio_format], "rate": None}
        return changes | ((self.audio and self.audio.input) or {})


class Event(BaseModel):
    type: Literal[
        "session.update",
        "transcription_session.update",
        "input_audio_buffer.append",
        "input_audio_buffer.commit",
        "input_audio_buffer.clear",
    ]
    event_id: str | None = Field(None, max_length=512)
    audio: Base64Bytes | None = None
    session: _Session | None = None
