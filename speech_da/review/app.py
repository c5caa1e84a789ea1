"""What the page may ask for: itself, the queue, a queued clip's audio, and to record a decision."""

import errno
import secrets
from collections.abc import Awaitable, Callable
from importlib import resources
from typing import Any, Literal

from fastapi import APIRouter, FastAPI, HTTPException, Response
from fastapi import Request as HttpRequest
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel

from speech_da.audio.pauses import part_of
from speech_da.data_prep.formats.review import WORDS, Review
from speech_da.data_prep.formats.review_sheet import MAX_TEXT_CHARACTERS, Decision, tidy_text
from speech_da.errors import InputError
from speech_da.manifest import Utterance
from speech_da.review.clip_files import as_wav
from speech_da.review.request import Request
from speech_da.review.summary import findings, next_commands

_FILES = {"index.html": "text/html", "page.css": "text/css"} | dict.fromkeys(
    ("page.js", "drafts.js", "editor.js", "player.js"), "text/javascript"
)
_HOSTS = ("127.0.0.1", "localhost")
_MAX_BODY_BYTES = 2**16
_BEFORE_SECONDS = 5
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "media-src blob:; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Change(BaseModel):
    """`replaces` is the decision that the page knows of. If the folder has another, a person must choose."""

    status: Literal["checked", "skipped", "unusable"]
    text: str = ""
    replaces: Decision | None = None


def make_app(request: Request, token: str, first_row: int = 0) -> FastAPI:
    """Everything lies under `/<token>/`. Each answer is read from the folder, so the server holds nothing to lose."""
    app, routes = FastAPI(openapi_url=None), APIRouter(prefix=f"/{token}")

    @app.middleware("http")
    async def guard(asked: HttpRequest, answer: Callable[[HttpRequest], Awaitable[Response]]) -> Response:
        response = _refusal(asked, token) or await answer(asked)
        response.headers.update(_HEADERS)
        return response

    @app.exception_handler(InputError)
    @app.exception_handler(OSError)
    @app.exception_handler(RequestValidationError)
    def explain(_: HttpRequest, error: Exception) -> Response:
        if isinstance(error, OSError):
            return _problem(507 if error.errno == errno.ENOSPC else 500, f"{error.filename}: {error.strerror}.")
        return _problem(422, str(error) if isinstance(error, InputError) else "That is not a decision on a clip.")

    @routes.get("/queue")
    def queue() -> dict[str, Any]:
        review = Review(request.out)
        clips = [_described(clip, row) | _state(review, clip) for clip, row in review.queue.items()]
        name = request.out.resolve().name.encode(errors="replace").decode()
        return {"name": name, "clips": clips, "first": first_row, "longest": MAX_TEXT_CHARACTERS}

    @routes.get("/summary")
    def summary() -> dict[str, Any]:
        review = Review(request.out)
        lines = {"findings": findings(review), "commands": next_commands(review, request)}
        return {key: [line.encode(errors="replace").decode() for line in each] for key, each in lines.items()}

    @routes.get("/clips/{clip}.wav")
    def audio(clip: str) -> Response:
        _require_queued(review := Review(request.out), clip)
        return Response(as_wav(review.to_play(clip)), media_type="audio/wav")

    @routes.get("/before/{clip}.wav")
    def before(clip: str) -> Response:
        _require_queued(review := Review(request.out), clip)
        if not (row := review.recording(clip)) or not row.offset:
            raise HTTPException(404, "The recording is not at hand, or starts with this clip.")
        return Response(as_wav(part_of(row, -min(_BEFORE_SECONDS, row.offset), 0)), media_type="audio/wav")

    @routes.post("/clips/{clip}")
    def decide(clip: str, change: Change) -> Response:
        wanted = Decision(change.status, tidy_text(change.text) if change.status == "checked" else None)
        with Review.changing(request.out) as review:
            _require_queued(review, clip)
            now = review.decision(clip)
            is_needless = now == wanted or (wanted.status == "skipped" and now.status != "open")
            clashes = not is_needless and now.status in ("checked", "unusable") and now != change.replaces
            if not (is_needless or clashes):
                review.decide(clip, wanted)
        # All of them, so that a tab learns what another has done.
        decisions = {each: _state(review, each) for each in review.queue}
        return JSONResponse({"decisions": decisions}, 409 if clashes else 200)

    @routes.get("/{name}")
    @routes.get("/")
    def page(name: str = "index.html") -> Response:
        if name not in _FILES:
            raise HTTPException(404)
        return Response((resources.files(__package__) / "page" / name).read_bytes(), media_type=_FILES[name])

    app.include_router(routes)
    return app


def _refusal(asked: HttpRequest, token: str) -> Response | None:
    """The host's name stops a site that points its own at this machine. The port is free, for the sake of tunnels."""
    host, given = asked.headers.get("host", ""), asked.scope["path"].split("/")[1:2]
    if host.partition(":")[0] not in _HOSTS or asked.headers.get("origin") not in (None, f"http://{host}"):
        return _problem(403, "Only the review's own page may ask, at 127.0.0.1 or localhost.")
    if not secrets.compare_digest("".join(given).encode(errors="replace"), token.encode()):
        return _problem(403, "Open the whole address that `speech-da review` printed.")
    length = asked.headers.get("content-length", "")
    if asked.method == "POST" and not (length.isdecimal() and len(length) < 9 and int(length) <= _MAX_BODY_BYTES):
        return _problem(413, f"A decision must state its length, of at most {_MAX_BODY_BYTES} bytes.")
    return None


def _problem(status: int, message: str) -> Response:
    return JSONResponse({"detail": message.encode(errors="replace").decode()}, status)


def _require_queued(review: Review, clip: str) -> None:
    if clip not in review.queue:
        raise HTTPException(404, "That clip is not in the queue. Reload the page.")


def _state(review: Review, clip: str) -> dict[str, Any]:
    return review.decision(clip)._asdict() | {"withdrawn": review.withdrawn_text(clip)}


def _described(clip: str, row: Utterance) -> dict[str, Any]:
    """Whether it is set aside is not told, so that all clips get the same care."""
    return {
        "id": clip,
        "recording": row.audio_filepath.replace("\\", "/").rpartition("/")[2],
        "speaker": row.speaker,
        "channel": row.channel,
        "offset": row.offset,
        "duration": row.duration,
        "heard": row.text or "",
        "words": (row.extra or {}).get(WORDS, []),
    }
