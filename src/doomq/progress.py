"""Progress on stderr: a live bar on a terminal, and a plain line now and then elsewhere."""

import contextlib
import io
import sys
import time
from typing import IO, Self, cast

from rich.console import Console
from rich.progress import BarColumn, TextColumn
from rich.progress import Progress as Bar

PLAIN_SECONDS = 10


def clock(seconds: float) -> str:
    hours, rest = divmod(round(seconds), 3600)
    return f"{hours}:{rest // 60:02}:{rest % 60:02}" if hours else f"{rest // 60}:{rest % 60:02}"


class _Stderr(io.TextIOBase):
    """A closed pipe or a terminal that has gone must not end a run."""

    def __init__(self) -> None:
        self._stream = sys.stderr

    def write(self, text: str) -> int:
        with contextlib.suppress(OSError):
            self._stream.write(text)
            self._stream.flush()
        return len(text)

    def isatty(self) -> bool:
        return self._stream.isatty()

    @property
    def encoding(self) -> str:  # type: ignore[override]
        return self._stream.encoding


class Progress:
    def __init__(self, visible: bool) -> None:
        self._console = Console(
            file=cast(IO[str], _Stderr()), quiet=not visible, markup=False, highlight=False, emoji=False
        )
        self._live = visible and self._console.is_terminal
        self._bar = Bar(
            BarColumn(16),
            TextColumn("{task.description}", markup=False),
            console=self._console,
            transient=True,
            refresh_per_second=2,
            redirect_stdout=False,
        )
        self._task = self._bar.add_task("starting", total=None)
        self._next_line = 0.0

    def __enter__(self) -> Self:
        if self._live:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._bar.stop()

    def show(self, done: int, total: int, text: str) -> None:
        if self._live:
            self._bar.update(self._task, completed=done, total=total, description=text)
        elif time.monotonic() >= self._next_line:
            self._next_line = time.monotonic() + PLAIN_SECONDS
            self.say(text)

    def say(self, text: str) -> None:
        self._console.print(text, soft_wrap=True)
