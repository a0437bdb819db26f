"""A job in a process of its own, on a network of its own where there can be one. Its engines end when we do."""

import contextlib
import logging
import logging.handlers
import os
import select
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

from doomq import loopback
from doomq.env.engine import START_DEADLINE, remove_leftovers, start_watchdog
from doomq.errors import InputError, RunError
from doomq.machine import child_environment
from doomq.workers import lifeline

log = logging.getLogger("doomq")
PATIENCE = 10  # seconds for an agent's step


class Turn(NamedTuple):
    """From a job: the agent in this seat is now at work, or else nobody's is."""

    seat: int | None
    tic: int


class Result(NamedTuple):
    value: Any


class Forfeit(RunError):
    def __init__(self, seat: int, why: str) -> None:
        super().__init__(why)
        self.seat = seat


def run(job: Callable[..., Any], *arguments: Any, hear: Callable[[Connection, Any], None] = lambda *_: None) -> Any:
    """The result of `job(channel, *arguments)`. What it sends meanwhile goes to `hear`, which may answer."""
    ours, theirs = Pipe()
    command = [*loopback.PREFIX * loopback.is_possible(), sys.executable, "-P", "-c", _SERVE, str(theirs.fileno())]
    with ours, tempfile.TemporaryDirectory(prefix="doomq-", ignore_cleanup_errors=True) as scratch:
        with theirs:
            child = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, cwd=scratch,
                env=child_environment(),
                pass_fds=[theirs.fileno()], start_new_session=True,
            )  # fmt: skip
        try:
            return _follow(ours, (job, arguments), hear)
        finally:
            with child, contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(child.pid, signal.SIGKILL)
            remove_leftovers(Path(scratch))


def _follow(channel: Connection, request: tuple, hear: Callable[[Connection, Any], None]) -> Any:
    turn = Turn(None, 0)
    try:
        channel.send(request)
        while True:
            # An agent's first turn may have to import torch, and engines have a watchdog of their own.
            patience = 3 * START_DEADLINE if turn.seat is None else PATIENCE if turn.tic else 4 * PATIENCE
            if not select.select([channel], [], [], patience)[0]:
                raise RunError(f"it gave no answer for {patience:g} seconds")
            match message := channel.recv():
                case Result(value):
                    return value
                case Exception():
                    raise message
                case logging.LogRecord():
                    log.handle(message)
                case _:
                    turn = message if isinstance(message, Turn) else turn
                    hear(channel, message)
    except (EOFError, ConnectionError, RunError) as error:
        why = str(error) if isinstance(error, RunError) else "its process died"
        raise RunError(f"the game failed: {why}") if turn.seat is None else Forfeit(turn.seat, why) from None


_SERVE = f"from {__name__} import serve; serve()"


def serve() -> None:
    scratch = Path.cwd()
    lifeline.hold(scratch)
    channel = Connection(int(sys.argv[1]))
    os.set_inheritable(channel.fileno(), False)
    try:
        (scratch / "_vizdoom").mkdir()  # engines that start together race to make it
        start_watchdog(give_up=lambda: lifeline.leave(scratch))
        log.addHandler(logging.handlers.QueueHandler(SimpleNamespace(put_nowait=channel.send)))
        job, arguments = channel.recv()
        channel.send(Result(job(channel, *arguments)))
    except (InputError, RunError) as error:
        channel.send((InputError if isinstance(error, InputError) else RunError)(str(error)))
    except BaseException as error:
        channel.send(RunError(f"{type(error).__name__}: {error}"))
    finally:
        lifeline.leave(scratch)
