"""What `diarized_json` may be told of its speakers, and what it calls them."""

import base64
import io
from collections.abc import Sequence
from dataclasses import replace
from itertools import count, product
from string import ascii_uppercase
from typing import Any

from pydantic import BaseModel, Field

from speech_da.audio.files import open_audio
from speech_da.audio.sources import as_file
from speech_da.audio.voice_activity import stretches_of_speech
from speech_da.errors import InputError
from speech_da.manifest import Utterance
from speech_da.serving.refusals import Refusal, refusal_for
from speech_da.serving.service import Phrase
from speech_da.speakers.choice import AUTO, MOST_SPEAKERS, parse_count
from speech_da.speakers.clusters import unit
from speech_da.speakers.encoder import voice_encoder
from speech_da.speakers.known import Voice
from speech_da.speakers.naming import as_voice
from speech_da.speakers.phrases import prints_of
from speech_da.text.transcript import Word

MOST_REFERENCE_BYTES = 2**22  # ten seconds of stereo at 48 kHz, in base64
_REFERENCE_SECONDS, _REFERENCES = 30, "known_speaker_references"


class Speakers(BaseModel):
    speakers: Phrase = AUTO
    known_speaker_names: list[Phrase] = Field(default=[], max_length=MOST_SPEAKERS)
    known_speaker_references: list[str] = Field(default=[], max_length=MOST_SPEAKERS)

    def asked(self) -> dict[str, Any]:
        """As the arguments of `words`. The references' prints last as long as the request."""
        if len(self.known_speaker_names) != len(self.known_speaker_references):
            raise Refusal(
                400, f"{_REFERENCES}: give one for each of known_speaker_names.", "invalid_value", _REFERENCES
            )
        try:
            voice_encoder()
        except InputError as error:
            raise Refusal(503, f"This service has no voice model. {error}") from None
        try:
            parse_count(self.speakers, "speakers")
        except InputError as error:
            raise refusal_for(error, "speakers") from None
        known: dict[str, list[Voice]] = {}
        for name, reference in zip(self.known_speaker_names, self.known_speaker_references, strict=True):
            known.setdefault(name, []).append(_voice_in(reference))
        return {"speakers": self.speakers, "voices": known}


def lettered(words: Sequence[Word], names: Sequence[str]) -> list[Word]:
    """Those without a name are A, B and so on."""
    letters = ("".join(each) for size in count(1) for each in product(ascii_uppercase, repeat=size))
    free = (letter for letter in letters if letter not in names)
    others = dict.fromkeys(word.speaker for word in words if word.speaker and word.speaker not in names)
    called = dict(zip(others, free, strict=False))
    return [replace(word, speaker=called[word.speaker]) if word.speaker in called else word for word in words]


def _voice_in(reference: str) -> Voice:
    scheme, _, data = reference.partition(";base64,")
    try:
        if not (scheme.startswith("data:") and data):
            raise InputError(f"{_REFERENCES}: must be data URLs in base64. No address is opened.")
        with as_file(io.BytesIO(base64.b64decode(data)), _REFERENCES) as path:
            with open_audio(path, max_seconds=_REFERENCE_SECONDS) as file:
                whole = Utterance(str(path), file.count_frames() / file.samplerate)
            clips = list(stretches_of_speech(whole)) or [whole]
            seconds = [clip.duration for clip in clips]
            return as_voice(unit(seconds @ prints_of(clips)), sum(seconds))
    except InputError as error:
        raise refusal_for(error, _REFERENCES) from None
    except ValueError:
        raise Refusal(400, f"{_REFERENCES}: its base64 is damaged.", "invalid_value", _REFERENCES) from None
