"""An upload's words in each of OpenAI's response formats."""

import json
import math
import zlib
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from statistics import fmean
from typing import Any, Literal

from fastapi.responses import JSONResponse, PlainTextResponse, Response
from pydantic import BaseModel

from speech_da.text.cues import cues_of, units_in
from speech_da.text.paragraphs import paragraphs_of
from speech_da.text.subtitles import as_srt, as_vtt
from speech_da.text.transcript import Word, text_of

_LEAST_CONFIDENCE = 0.001  # they are rounded to this


class Wanted(BaseModel):
    response_format: Literal["json", "text", "srt", "vtt", "verbose_json", "diarized_json"] = "json"
    timestamp_granularities: list[Literal["word", "segment"]] = []
    language: str | None = None  # only repeated: no model here detects it
    stream: bool = False
    include: list[str] = []


def answer(words: Sequence[Word], seconds: float, wanted: Wanted) -> Response:
    text, usage = text_of(words), {"type": "duration", "seconds": math.ceil(seconds)}
    turns = _turns(words) if (is_diarized := wanted.response_format == "diarized_json") else []
    logprobs = {"logprobs": as_logprobs(words)} if "logprobs" in wanted.include else {}
    if wanted.stream:
        events = turns if is_diarized else [{"type": "transcript.text.delta", "delta": text, **logprobs}]
        events.append({"type": "transcript.text.done", "text": text, **logprobs})
        return Response("".join(f"data: {json.dumps(event)}\n\n" for event in events), media_type="text/event-stream")
    if wanted.response_format == "json":
        return JSONResponse({"text": text, "usage": usage, **logprobs})
    if wanted.response_format == "text":
        return PlainTextResponse(f"{text}\n")
    if is_diarized:
        whole = {"task": "transcribe", "duration": round(seconds, 3), "text": text, "usage": usage}
        return JSONResponse(whole | {"segments": turns})
    if wanted.response_format != "verbose_json":
        return PlainTextResponse((as_srt if wanted.response_format == "srt" else as_vtt)(words, within=(0, seconds)))
    times = wanted.timestamp_granularities or ["segment"]
    return JSONResponse(
        {
            "task": "transcribe",
            "language": wanted.language or "unknown",
            "duration": round(seconds, 3),
            "text": text,
            "usage": usage,
        }
        | ({"segments": _segments(words)} if "segment" in times else {})
        | ({"words": list(map(as_object, words))} if "word" in times else {})
    )


def as_object(word: Word) -> dict[str, Any]:
    timed = {"word": word.text, "start": word.start, "end": word.end, "confidence": word.confidence}
    return timed | ({"channel": word.channel} if word.speaker and word.channel is not None else {})


def as_logprobs(words: Sequence[Word], follows_others: bool = False) -> list[dict[str, Any]]:
    """Each word is a token, with the log of its confidence. The tokens join up to the text."""
    tokens = (" " * (follows_others or number > 0) + word.text for number, word in enumerate(words))
    return [
        {"token": token, "bytes": list(token.encode()), "logprob": round(_logprob(word), 3)}
        for token, word in zip(tokens, words, strict=True)
    ]


def _logprob(word: Word) -> float:
    return math.log(max(word.confidence, _LEAST_CONFIDENCE))


def _turns(words: Sequence[Word]) -> list[dict[str, Any]]:
    """Their `words` are a field of ours."""
    return [
        {"type": "transcript.text.segment", "id": f"seg_{number}", "speaker": own[0].speaker, "text": text_of(own)}
        | {"start": own[0].start, "end": own[-1].end, "words": list(map(as_object, own))}
        for number, own in enumerate(paragraphs_of(words))
    ]


def _segments(words: Sequence[Word]) -> list[dict[str, Any]]:
    """The subtitles' cues. The fields that describe Whisper's sampling are there because clients require them."""
    starts, ends, segments = [word.start for word in words], [word.end for word in words], []
    for number, cue in enumerate(cues_of([unit for w in words for unit in units_in(w.text, w.start, w.end)])):
        first, text = min(bisect_right(ends, cue.start), len(words) - 1), cue.text.encode()
        within = words[first : max(first + 1, bisect_left(starts, cue.end))]
        segments.append(
            {
                "id": number,
                "start": round(cue.start, 3),
                "end": round(cue.end, 3),
                "text": " " + cue.text.replace("\n", " "),  # as Whisper's, so that clients may join them
                "avg_logprob": round(fmean(map(_logprob, within)), 3),
                "compression_ratio": round(len(text) / len(zlib.compress(text)), 3),
            }
            | {"seek": 0, "tokens": [], "temperature": 0.0, "no_speech_prob": 0.0}
        )
    return segments
