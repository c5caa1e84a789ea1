"""Serves the page on loopback until it is told to stop."""

import os
import re
import secrets
import signal
import socket
import sys
import threading
import webbrowser
from contextlib import suppress
from pathlib import Path

import uvicorn

from speech_da.errors import InputError
from speech_da.review.app import make_app
from speech_da.review.request import Request
from speech_da.terminal import stderr

_ADDRESS = ".address"
_LOOPBACK = "127.0.0.1"


def listen(out: Path, port: int | None) -> socket.socket:
    """Unasked, on the folder's last port if that is free, so that an open tab outlives its server."""
    if port is None:
        with suppress(OSError, OverflowError):
            return socket.create_server((_LOOPBACK, _last_address(out)[0]))
    try:
        return socket.create_server((_LOOPBACK, port or 0))
    except OSError as error:
        raise InputError(f"--port {port}: {os.strerror(error.errno or 0)}. Give another, or leave it out.") from None


def serve(request: Request, listener: socket.socket, first_row: int) -> None:
    port, token = listener.getsockname()[1], _last_address(request.out)[1] or secrets.token_urlsafe(24)
    address = f"http://{_LOOPBACK}:{port}/{token}/"
    with open(request.out / _ADDRESS, "w", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
        file.write(address)
    app = make_app(request, token, first_row)
    server = uvicorn.Server(uvicorn.Config(app, log_level="error", ws="none", timeout_graceful_shutdown=5))

    def stop(*_: object) -> None:
        server.should_exit = True

    # Stopping is how a review ends. uvicorn passes the signal on when it is done, and it must not count as a failure.
    before = {each: signal.signal(each, stop) for each in (signal.SIGINT, signal.SIGTERM)}
    try:
        stderr.print("Open this address. Each clip is saved as you go, and Ctrl-C stops.")
        print(address, flush=True)
        if stderr.is_terminal and _has_desktop():
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()  # some wait for the window
        server.run([listener])
    finally:
        for each, handler in before.items():
            signal.signal(each, handler)


def _last_address(out: Path) -> tuple[int, str | None]:
    with suppress(OSError, ValueError):
        if match := re.fullmatch(r"http://[\d.]+:(\d+)/([\w-]{32})/", (out / _ADDRESS).read_text(), re.ASCII):
            return int(match[1]), match[2]
    return 0, None


def _has_desktop() -> bool:
    """Without one, `webbrowser` would start a text browser over the command's own output."""
    return sys.platform in ("darwin", "win32") or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))
