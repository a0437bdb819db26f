"""Ctrl-C, SIGTERM and SIGHUP, held until a point where everything can be saved."""

import signal
import threading
from typing import Any, Self


class Interrupted(KeyboardInterrupt):
    def __init__(self, number: int, advice: str = "") -> None:
        super().__init__(advice)
        self.number = number


class Interrupts:
    def __init__(self) -> None:
        self._received = 0
        self._before: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            numbers = [signal.SIGINT, signal.SIGTERM]
            if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
                numbers.append(signal.SIGHUP)
            self._before = {number: signal.signal(number, self._hold) for number in numbers}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._before.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def check(self) -> None:
        if self._received:
            raise Interrupted(self._received)

    def _hold(self, number: int, _: object) -> None:
        if self._received == number == signal.SIGINT:  # a second Ctrl-C does not wait
            raise KeyboardInterrupt
        self._received = number
