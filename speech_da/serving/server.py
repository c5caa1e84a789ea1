"""Runs the service until it is told to stop."""

import asyncio
import logging
import socket
from contextlib import closing
from types import FrameType

import uvicorn

from speech_da.audio.scratch import remove_abandoned
from speech_da.inference.transcriber import Transcriber
from speech_da.serving.address import url_of
from speech_da.serving.app import build_app
from speech_da.serving.lingering import Lingering
from speech_da.serving.realtime import MAX_MESSAGE_BYTES
from speech_da.serving.service import Service
from speech_da.serving.settings import Settings

log = logging.getLogger(__name__)


class Server(uvicorn.Server):
    def __init__(self, service: Service) -> None:
        config = uvicorn.Config(
            Lingering(build_app(service)),
            lifespan="off",
            log_config=None,
            access_log=False,  # an address's query may hold anything
            server_header=False,
            timeout_keep_alive=75,  # longer than clients and proxies keep a connection, or one closes as it is reused
            ws_max_size=MAX_MESSAGE_BYTES,
            ws_per_message_deflate=False,  # audio does not compress
            ws_ping_timeout=None,  # the answer waits behind the client's audio, which may be far ahead of the model
        )
        super().__init__(config)
        self._service = service

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        for listener in sockets or ():
            print(f"Serving at {url_of(listener)}", flush=True)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """uvicorn would raise the signal again at the end, but this is how a service is meant to stop."""
        self.force_exit, self.should_exit = self.should_exit, True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """uvicorn waits for uploads, but would cut streams off before their last words."""
        log.info("Stopping once the requests in hand are answered. A second signal abandons them.")
        self._service.stopping.set()
        while self._service.in_hand.total() and not self.force_exit:
            await asyncio.sleep(0.05)
        if not self.force_exit:
            await super().shutdown(sockets)


def run(recognizer: Transcriber, settings: Settings, listener: socket.socket) -> None:
    remove_abandoned()
    with closing(Service(recognizer, settings)) as service:
        Server(service).run([listener])
