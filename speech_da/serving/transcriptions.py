"""`POST /v1/audio/transcriptions`: from an upload to its words."""

import asyncio
import logging
import re
import threading
import time
from typing import IO, Any

from fastapi import Request, Response
from pydantic import NonNegativeInt
from starlette.datastructures import FormData, UploadFile
from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive

from speech_da.audio.files import open_audio
from speech_da.audio.sources import as_file
from speech_da.errors import InputError
from speech_da.inference.batching import AbandonedError
from speech_da.serving.answers import Wanted, answer
from speech_da.serving.refusals import Refusal, refusal_for
from speech_da.serving.service import MAX_KEYWORDS, Hints, Service
from speech_da.serving.speakers import MOST_REFERENCE_BYTES, Speakers, lettered

log = logging.getLogger(__name__)

STALL_SECONDS, UPLOAD_SECONDS = 30.0, 600.0
_SAMPLES_A_SECOND = 8 * 48_000  # over all channels: silence compresses so well that size does not bound this
_LISTS = ["keywords", "languages", "include", "timestamp_granularities"]
_LISTS += ["known_speaker_names", "known_speaker_references"]
_CLIENT_LEFT = 499  # nginx's status for it; nobody receives it


class Fields(Hints, Wanted, Speakers):
    channel: NonNegativeInt | None = None


async def transcribe(request: Request, service: Service) -> Response:
    """The log gets the status and the time, and nothing that the client sent."""
    start = time.monotonic()
    try:
        with service.place("requests") as abandoned:
            response = await _respond(request, service, abandoned)
    except (ClientDisconnect, AbandonedError):
        response = Response(status_code=_CLIENT_LEFT)
    except Exception as error:
        response = refusal_for(error, "file" if isinstance(error, InputError) else None).response
    log.info("Upload: status %d after %.2f s.", response.status_code, time.monotonic() - start)
    return response


async def _respond(request: Request, service: Service, abandoned: threading.Event) -> Response:
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        raise Refusal(400, "Send multipart/form-data with the audio in `file`, as curl's -F file=@call.wav does.")
    bounded = Request(request.scope, limited(request, service.settings.max_megabytes))
    async with bounded.form(max_files=1, max_fields=MAX_KEYWORDS + 50, max_part_size=MOST_REFERENCE_BYTES) as form:
        if not isinstance(upload := form.get("file"), UploadFile):
            message = "file: must be the audio itself, as with curl's -F file=@call.wav. No path or address is opened."
            raise Refusal(400, message, "missing_required_parameter", "file")
        fields = Fields.model_validate(_values(form))
        leaving = asyncio.ensure_future(request.receive())  # after the body, the only message says that it has left
        leaving.add_done_callback(lambda _: abandoned.set())
        try:
            return await service.in_thread(_hear, service, upload.file, fields, abandoned)
        finally:
            leaving.cancel()


def limited(request: Request, max_megabytes: int) -> Receive:
    """Refuses a body that is too large, by its header if it has one, and one that stalls."""
    stated, room = int(request.headers.get("content-length", 0)), max_megabytes * 2**20
    received, deadline = 0, time.monotonic() + UPLOAD_SECONDS

    async def receive() -> Message:
        nonlocal received
        if stated <= room:
            try:
                message = await asyncio.wait_for(request.receive(), min(STALL_SECONDS, deadline - time.monotonic()))
            except TimeoutError:
                raise Refusal(408, "The upload stalled, or took too long. Send it again.") from None
            if (received := received + len(message.get("body", b""))) <= room:
                return message
        advice = f"The upload is over the limit of {max_megabytes} MB. Compress it, or cut it up."
        raise Refusal(413, advice, "file_too_large", "file")

    return receive


def _values(form: FormData) -> dict[str, Any]:
    """A list comes as repeated fields, with or without `[]`. `hot_words` may hold several, as a file of them does."""
    values: dict[str, Any] = {name: [] for name in _LISTS}
    for key, value in form.multi_items():
        if not isinstance(value, str) or not value.strip():
            continue
        if (name := key.removesuffix("[]")) == "hot_words":
            values["keywords"] += re.split(r"\s*[,\n]\s*", value)
        elif name == "hotwords":  # speaches' clients may part them by spaces alone
            values["keywords"] += re.split(r"\s*[,\n]\s*" if re.search("[,\n]", value) else r"\s+", value)
        elif isinstance(values.get(name), list):
            values[name].append(value)
        else:
            values[name] = value
    return values


def _hear(service: Service, upload: IO[bytes], fields: Fields, abandoned: threading.Event) -> Response:
    def go_on(*_: float) -> None:
        if abandoned.is_set():
            raise AbandonedError

    recognizer = service.recognizer(fields, abandoned)
    with as_file(upload, "file") as path:
        with open_audio(path, max_seconds=60 * service.settings.max_minutes) as file:
            if file.samplerate * file.channels > _SAMPLES_A_SECOND:
                sizes = f"{file.channels} channels at {file.samplerate} Hz"
                raise Refusal(413, f"file: {sizes} are over the limit of 8 at 48 kHz. Mix it down.", param="file")
            seconds = file.count_frames() / file.samplerate
        accent = fields.accent or service.settings.accent
        who = fields.asked() if fields.response_format == "diarized_json" else {}
        words = recognizer.words(path, accent, fields.speaker, fields.channel, go_on, **who)
    return answer(lettered(words, fields.known_speaker_names), seconds, fields)
