"""Errors as OpenAI's clients expect them."""

import logging
import traceback
from typing import Any

from fastapi.responses import JSONResponse
from pydantic import ValidationError
from starlette.exceptions import HTTPException

from speech_da.audio.reader import TooLongError
from speech_da.errors import InputError

log = logging.getLogger(__name__)

_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 408: {"Connection": "close"}, 429: {"Retry-After": "1"}}


class Refusal(Exception):
    """`param` names the field that is at fault."""

    def __init__(self, status: int, message: str, code: str | None = None, param: str | None = None) -> None:
        super().__init__(message)
        self.status, self.code, self.param = status, code, param

    @property
    def body(self) -> dict[str, Any]:
        kind = "rate_limit_error" if self.status == 429 else "invalid_request_error"
        kind = "server_error" if self.status >= 500 else kind
        message = str(self).encode(errors="replace").decode()
        return {"message": message, "type": kind, "param": self.param, "code": self.code}

    @property
    def response(self) -> JSONResponse:
        return JSONResponse({"error": self.body}, self.status, _HEADERS.get(self.status))


def refusal_for(error: Exception, param: str | None = None) -> Refusal:
    """A fault of ours is logged, and the client learns nothing of it."""
    if isinstance(error, Refusal):
        return error
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        field = ".".join(part for part in first["loc"] if isinstance(part, str)) or None
        return Refusal(400, f"{field or 'The message'}: {first['msg']}.", "invalid_value", field)
    if isinstance(error, TooLongError):
        return Refusal(413, str(error), "audio_too_long", param)
    if isinstance(error, InputError):
        return Refusal(400, str(error), "invalid_value", param)
    if isinstance(error, HTTPException):
        return Refusal(error.status_code, error.detail)
    log.warning("A request failed:\n%s", "".join(traceback.format_exception(error)).rstrip())
    return Refusal(500, "The service failed on this request. Its log has the cause.")
