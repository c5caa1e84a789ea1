"""Lets a refusal reach a client that is still sending."""

import asyncio
from contextlib import suppress

from starlette.types import ASGIApp, Message, Receive, Scope, Send

_LINGER_SECONDS = 5


class Lingering:
    """A connection that is closed with bytes unread is reset, and its answer lost. So those are first thrown away."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_sending = scope.get("method") == "POST"

        async def noting() -> Message:
            nonlocal is_sending
            is_sending = (message := await receive()).get("more_body", False)
            return message

        async def lingering(message: Message) -> None:
            if is_sending and message["type"] == "http.response.body" and not message.get("more_body"):
                await send({**message, "more_body": True})
                with suppress(TimeoutError):
                    async with asyncio.timeout(_LINGER_SECONDS):
                        while is_sending:
                            await noting()
                message = {"type": "http.response.body"}
            await send(message)

        await self._app(scope, noting, lingering)
