"""The service's routes, and who may use them."""

import hmac
import re
from importlib import resources
from urllib.parse import unquote

from fastapi import Depends, FastAPI, Request, Response, WebSocket
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import HTTPConnection

from speech_da.serving import downloads, realtime, transcriptions
from speech_da.serving.refusals import Refusal, refusal_for
from speech_da.serving.service import Service
from speech_da.serving.settings import KEY_VARIABLE, Settings

_KEY_PROTOCOL = "openai-insecure-api-key."  # a browser can set no header on a WebSocket
_LOOPBACK = re.compile(r"(localhost|127(\.\d+){3}|\[::1\])(:\d+)?")  # at any port, for the sake of tunnels
_PAGE = {"index.html": "text/html", "page.css": "text/css"}
_PAGE |= dict.fromkeys(("page.js", "microphone.js", "service.js", "transcript.js", "tap.js"), "text/javascript")
_PAGE_POLICY = "default-src 'self'; media-src blob:; img-src data:; frame-ancestors 'none'"


def build_app(service: Service) -> FastAPI:
    async def guard(connection: HTTPConnection) -> None:
        _refuse_other_sites(connection, service.settings)

    # FastAPI's pages of documentation would load scripts from elsewhere.
    app = FastAPI(openapi_url=None, dependencies=[Depends(guard)])
    key = service.settings.api_key
    if origins := service.settings.origins:
        app.add_middleware(CORSMiddleware, allow_origins=origins, allow_methods=["GET", "POST"], allow_headers=["*"])
    model: dict[str, object] = {"id": "speech-da", "object": "model", "created": 0, "owned_by": "local"}
    model["max_megabytes"] = service.settings.max_megabytes  # so that the page need not send what will be refused

    @app.exception_handler(Refusal)
    @app.exception_handler(HTTPException)
    async def refuse(_: HTTPConnection, error: Exception) -> Response:
        return refusal_for(error).response

    @app.api_route("/health", methods=["GET", "HEAD"])
    async def health() -> dict[str, str]:
        if service.stopping.is_set():
            raise Refusal(503, "The service is stopping.")
        return {"status": "ok"}

    @app.get("/v1/models")
    async def models(request: Request) -> dict[str, object]:
        _admit(request, key)
        return {"object": "list", "data": [model]}

    @app.get("/v1/models/{name:path}")
    async def one_model(request: Request, name: str) -> dict[str, object]:
        """Any name will do, as it does in a request."""
        _admit(request, key)
        return model | {"id": name}

    @app.post("/v1/audio/transcriptions")
    async def transcribe(request: Request) -> Response:
        _admit(request, key)
        return await transcriptions.transcribe(request, service)

    @app.post("/downloads")
    async def download(request: Request) -> Response:
        _admit(request, key)
        return await downloads.download(request, service)

    @app.websocket("/v1/realtime")
    async def caption(socket: WebSocket) -> None:
        _admit(socket, key)
        await realtime.caption(socket, service)

    page = {name: (resources.files("speech_da.serving") / "page" / name).read_bytes() for name in _PAGE}

    @app.get("/")
    @app.get("/{name}")
    async def page_file(name: str = "index.html") -> Response:
        if name not in page:
            raise HTTPException(404)
        return Response(page[name], media_type=_PAGE[name], headers={"Content-Security-Policy": _PAGE_POLICY})

    return app


def _refuse_other_sites(connection: HTTPConnection, settings: Settings) -> None:
    """Without a key, a site that the user visits could call loopback, or point its own name at it."""
    host, origin = connection.headers.get("host", "").lower(), connection.headers.get("origin")
    if settings.is_local and not _LOOPBACK.fullmatch(host):
        advice = f"For another name, start it with ${KEY_VARIABLE} set, or with --allow-anyone."
        raise Refusal(403, f"Without a key, this service answers only at localhost or 127.0.0.1. {advice}")
    allowed = f"http://{host}", f"https://{host}", *settings.origins
    if not settings.api_key and origin is not None and origin.lower() not in allowed:
        raise Refusal(403, "A page from another site may not use this service. Start it with --allow-origin.")


def _admit(connection: HTTPConnection, key: str | None) -> None:
    if not key:
        return
    protocols = [each for each in connection.scope.get("subprotocols", ()) if each.startswith(_KEY_PROTOCOL)]
    scheme, _, token = connection.headers.get("authorization", "").partition(" ")
    offered = [unquote(each.removeprefix(_KEY_PROTOCOL)) for each in protocols]
    offered += [token.strip()] if scheme.lower() == "bearer" else []
    if not any(hmac.compare_digest(each.encode(), key.encode()) for each in offered):
        raise Refusal(401, "The API key is missing or wrong. Send `Authorization: Bearer KEY`.", "invalid_api_key")
