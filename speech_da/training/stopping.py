"""Holds a request to stop back until the step has ended and been saved."""

import signal
import threading
from types import FrameType
from typing import Any

STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


class HeldSignals:
    """Between `install` and `release`, a signal waits in `received` while `holding`. A second Ctrl-C never waits."""

    def __init__(self) -> None:
        self.holding, self.received = False, 0
        self._before: dict[int, Any] = {}

    def install(self) -> None:
        if threading.current_thread() is threading.main_thread():
            heeded = [each for each in STOP_SIGNALS if signal.getsignal(each) not in (signal.SIG_IGN, None)]
            self._before = {each: signal.signal(each, self._note) for each in heeded}

    def release(self, number: int = 0) -> None:
        """Puts the earlier handlers back, and gives them the signal of that `number`."""
        while self._before:
            signal.signal(*self._before.popitem())
        if number:
            signal.raise_signal(number)

    def _note(self, number: int, _: FrameType | None) -> None:
        if not self.holding or self.received == number == signal.SIGINT:
            self.release(number)
        self.received = number
