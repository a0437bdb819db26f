"""One engine process: started, watched for freezes, and ended without leftovers. For use inside a worker."""

import contextlib
import ctypes
import itertools
import math
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import psutil
import vizdoom

from doomq.errors import RunError
from doomq.machine import pin

START_DEADLINE = 60.0
GRACE = 5.0  # for a call to return once its engine has been killed

_engines: set["Engine"] = set()
_serial_numbers = itertools.count()
_awake_seconds = 0.0  # counted in the watchdog's naps: a laptop's sleep is no freeze


class EngineFailure(RunError):
    """The engine died, froze or would not start."""


class Engine:
    def __init__(self, new_game: Callable[[], vizdoom.DoomGame], deadline: float) -> None:
        self._new_game, self._deadline = new_game, deadline
        self._cores: list[int] | None = None
        self._due = math.inf
        self._settings_file = ""

    def start(self) -> None:
        """Start a fresh process, in place of the one before."""
        self.close()
        _engines.add(self)
        self.game: vizdoom.DoomGame = self._new_game()
        # A settings file of its own: none is inherited from another engine, and the name identifies the process.
        self._settings_file = f"engine-{next(_serial_numbers)}.ini"
        self.game.set_doom_config_path(self._settings_file)
        with self.watched(START_DEADLINE):
            self.game.init()
        # Both ends have the memory mapped by now, so its names can go and no crash can leave them behind.
        remove_shared_memory(self.game.get_instance_id())
        if self._cores:
            self.pin(self._cores)

    def close(self) -> None:
        if self._settings_file:
            self.kill()
            with self.watched():
                self.game.close()
        _engines.discard(self)

    def pin(self, cores: list[int]) -> None:
        self._cores = cores
        for process in self._processes():
            with contextlib.suppress(psutil.Error):
                for thread in process.threads():
                    pin(cores, thread.id)

    def kill(self) -> None:
        for process in self._processes():
            with contextlib.suppress(psutil.Error):
                process.kill()

    @contextlib.contextmanager
    def watched(self, deadline: float | None = None) -> Iterator[None]:
        """A call that outlasts the deadline has its engine killed, and so raises."""
        self._due = _awake_seconds + (deadline or self._deadline)
        try:
            yield
        except Exception as error:  # ViZDoom's exceptions share no base class
            raise EngineFailure(str(error).strip()) from None
        finally:
            self._due = math.inf

    def enforce_deadline(self) -> bool:
        """Whether the call in progress is beyond help: an engine killed inside their shared lock never releases it."""
        patience = self._due - _awake_seconds
        if patience < 0:
            self.kill()
        return patience < -GRACE

    def _processes(self) -> list[psutil.Process]:
        return [process for process, arguments in _children() if self._settings_file in arguments]


def start_watchdog(give_up: Callable[[], None]) -> None:
    def watch() -> None:
        global _awake_seconds
        while True:
            time.sleep(0.25)
            _awake_seconds += 0.25
            for engine in list(_engines):
                if engine.enforce_deadline():
                    give_up()

    threading.Thread(target=watch, daemon=True).start()


def end_all_engines() -> None:
    """Kill this process's engines, including any that is still starting."""
    for process, arguments in _children():
        with contextlib.suppress(psutil.Error):
            process.kill()
        if "+viz_instance_id" in arguments:
            remove_shared_memory(arguments[arguments.index("+viz_instance_id") + 1])


def remove_shared_memory(instance: str) -> None:
    for name in (f"ViZDoom{kind}{instance}" for kind in ("SM", "MQCtr", "MQDoom")):
        if sys.platform == "linux":
            Path("/dev/shm", name).unlink(missing_ok=True)
        else:  # as its build chose, Boost keeps it either under a POSIX name or in a file
            ctypes.CDLL(None).shm_unlink(f"/{name}".encode())
            for file in Path("/tmp/boost_interprocess").glob(f"**/{name}"):
                file.unlink(missing_ok=True)


def _children() -> Iterator[tuple[psutil.Process, list[str]]]:
    for process in psutil.Process().children():
        with contextlib.suppress(psutil.Error):
            yield process, process.cmdline()
