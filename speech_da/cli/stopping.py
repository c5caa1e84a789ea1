"""A command that is told to stop cleans up, fails, and says how to go on."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
_RESUME = "Repeat the command with --resume to go on."
_WAYS_ON = {
    "adapt": _RESUME,
    "train": _RESUME,
    "compare": "Repeat the command to go on: finished cells are kept.",
    "demo": "Repeat the command to go on.",
    "review": "Repeat the command to go on: every decision is kept.",
    "transcribe": "Repeat the command: with --out, finished transcripts are kept.",
}


def way_on(command: str) -> str:
    return _WAYS_ON.get(command, "Repeat the command to start again.")


@contextmanager
def stop_signals() -> Iterator[list[signal.Signals]]:
    """Each acts as Ctrl-C does, after which libraries clean up. They then exit as they please, so it is noted too."""
    received: list[signal.Signals] = []

    def interrupt(number: int, _: object) -> None:
        received.append(signal.Signals(number))
        raise KeyboardInterrupt

    on_main_thread = threading.current_thread() is threading.main_thread()
    heeded = [each for each in _SIGNALS if on_main_thread and signal.getsignal(each) != signal.SIG_IGN]  # as by nohup
    before = {each: signal.signal(each, interrupt) for each in heeded}
    try:
        yield received
    finally:
        for each, handler in before.items():
            signal.signal(each, handler)
