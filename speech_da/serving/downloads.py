"""`POST /downloads`: the words that the page holds, in each format. So no audio is heard twice, and none is kept."""

import json
from typing import Annotated, Literal

from fastapi import Request, Response
from pydantic import BaseModel, Field, StringConstraints, ValidationError
from starlette.requests import ClientDisconnect

from speech_da.serving.refusals import refusal_for
from speech_da.serving.service import Phrase, Service
from speech_da.serving.transcriptions import limited
from speech_da.text.document import as_docx
from speech_da.text.paragraphs import as_paragraphs
from speech_da.text.subtitles import as_srt, as_vtt
from speech_da.text.transcript import Word, text_of

_MOST_MEGABYTES = 30
_DOCX = "application/vnd.openxmlformats-officedocument.wordprocessingml.document"

Time = Annotated[float, Field(ge=0, le=1e7)]


class _Word(BaseModel):
    text: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=2000)] = Field(alias="word")
    start: Time
    end: Time
    confidence: Time
    channel: int | None = None
    speaker: Phrase | None = None


class _Wanted(BaseModel):
    format: Literal["txt", "docx", "srt", "vtt", "json"]
    title: Annotated[str, StringConstraints(max_length=1000)]
    seconds: Time
    words: list[_Word] = Field(max_length=250_000)  # a day's


async def download(request: Request, service: Service) -> Response:
    with service.place("requests"):
        try:
            body = await Request(request.scope, limited(request, _MOST_MEGABYTES)).body()
            return await service.in_thread(_file_of, body)
        except ClientDisconnect:
            return Response(status_code=400)
        except ValidationError as error:
            return refusal_for(error).response


def _file_of(body: bytes) -> Response:
    wanted = _Wanted.model_validate_json(body)
    words = [Word(**word.model_dump()) for word in wanted.words]
    if wanted.format == "docx":
        return Response(as_docx(words, wanted.title), media_type=_DOCX)
    if wanted.format == "json":
        listed = [word.model_dump(exclude_none=True) for word in wanted.words]
        text = json.dumps({"text": text_of(words), "words": listed}, ensure_ascii=False) + "\n"
    elif wanted.format == "txt":
        text = "\n\n".join(as_paragraphs(words)) + "\n"
    else:
        text = (as_srt if wanted.format == "srt" else as_vtt)(words, within=(0, wanted.seconds))
    return Response(text, media_type="text/plain")
