"""Holding Ctrl-C back until the weights and the counters agree."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class Interrupts:
    """Between `hold` and `release`, a first Ctrl-C waits. A second one gets through."""

    def __init__(self) -> None:
        self._holding = self._waiting = False

    @contextmanager
    def watched(self) -> Iterator[None]:
        self._handler: Any = signal.getsignal(signal.SIGINT)
        if threading.current_thread() is not threading.main_thread() or not callable(self._handler):
            yield
            return
        signal.signal(signal.SIGINT, self._arrived)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, self._handler)

    def hold(self) -> None:
        self._holding = True

    def release(self) -> None:
        self._holding = False
        if self._waiting:
            self._arrived(signal.SIGINT, None)

    def _arrived(self, number: int, frame: Any) -> None:
        self._waiting = self._holding and not self._waiting
        if not self._waiting:
            self._handler(number, frame)
