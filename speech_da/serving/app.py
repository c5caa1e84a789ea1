"""The service's routes, and who may use them."""

import hmac
from importlib import resources
from urllib.parse import unquote

from fastapi import FastAPI, Request, Response, WebSocket
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection

from speech_da.serving import realtime, transcriptions
from speech_da.serving.refusals import Refusal, refusal_for
from speech_da.serving.service import Service
from speech_da.serving.settings import KEY_VARIABLE

_KEY_PROTOCOL = "openai-insecure-api-key."  # a browser can set no header on a WebSocket
_PAGE = {"index.html": "text/html", "page.css": "text/css", "page.js": "text/javascript", "tap.js": "text/javascript"}
_PAGE_POLICY = "default-src 'self'; media-src blob:; img-src data:; frame-ancestors 'none'"


def build_app(service: Service) -> FastAPI:
    app = FastAPI(openapi_url=None)  # its pages of documentation would load scripts from elsewhere
    key = service.settings.api_key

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
        return {"object": "list", "data": [{"id": "speech-da", "object": "model", "created": 0, "owned_by": "local"}]}

    @app.post("/v1/audio/transcriptions")
    async def transcribe(request: Request) -> Response:
        _admit(request, key)
        return await transcriptions.transcribe(request, service)

    @app.websocket("/v1/realtime")
    async def caption(socket: WebSocket) -> None:
        try:
            _admit(socket, key)
            await realtime.caption(socket, service)
        except Refusal as refusal:
            await socket.send_denial_response(refusal.response)

    page = {name: (resources.files("speech_da.serving") / "page" / name).read_bytes() for name in _PAGE}

    @app.get("/")
    @app.get("/{name}")
    async def page_file(name: str = "index.html") -> Response:
        if name not in page:
            raise HTTPException(404)
        return Response(page[name], media_type=_PAGE[name], headers={"Content-Security-Policy": _PAGE_POLICY})

    return app


def _admit(connection: HTTPConnection, key: str | None) -> None:
    """Without a key, any site that the user visits could use a service on loopback, so other sites are refused."""
    headers = connection.headers
    if key:
        protocols = [each for each in connection.scope.get("subprotocols", ()) if each.startswith(_KEY_PROTOCOL)]
        scheme, _, token = headers.get("authorization", "").partition(" ")
        offered = [unquote(each.removeprefix(_KEY_PROTOCOL)) for each in protocols]
        offered += [token.strip()] if scheme.lower() == "bearer" else []
        if not any(hmac.compare_digest(each.encode(), key.encode()) for each in offered):
            raise Refusal(401, "The API key is missing or wrong. Send `Authorization: Bearer KEY`.", "invalid_api_key")
    elif "origin" in headers and headers["origin"].partition("://")[2].lower() != headers.get("host", "").lower():
        raise Refusal(403, f"A page from another site may use this service only with a key. Set ${KEY_VARIABLE}.")
