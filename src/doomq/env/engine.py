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
        with _noting_instance(self.game), self.watched(START_DEADLINE):
            self.game.init()
        if self._cores:
            self.pin(self._cores)

    def close(self) -> None:
        """The one way to end an engine. It may be started again."""
        if self._settings_file:
            self.kill()
            with self.watched():
                self.game.close()
        self._settings_file = ""
        _engines.discard(self)

    def pin(self, cores: list[int]) -> None:
        self._cores = cores
        for process in self._processes():
            with contextlib.suppress(psutil.Error):
                for thread in process.threads():
                    pin(cores, thread.id)

    def kill(self) -> None:
        """As a crash would: the next call fails."""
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
        return [process for process, arguments in _children() if self._settings_file in filter(None, arguments)]


def keep_lists(game: vizdoom.DoomGame, objects: bool = False, sectors: bool = False) -> None:
    """Which lists an engine that started with them goes on updating. They are dear."""
    game.send_game_command(f"viz_objects {objects:d}")
    game.send_game_command(f"viz_sectors {sectors:d}")


def has_left(game: vizdoom.DoomGame) -> bool:
    """By the exit: the episode is over, and neither by death nor by the clock."""
    return game.is_episode_finished() and not (game.is_player_dead() or game.is_episode_timeout_reached())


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
    for process, _ in _children():
        with contextlib.suppress(psutil.Error):
            process.kill()
    remove_leftovers(Path())


def remove_leftovers(scratch: Path) -> None:
    """Remove the shared memory of the engines that were starting in this folder when their worker ended."""
    for note in scratch.glob("*.instance"):
        _remove_shared_memory(note.stem)


@contextlib.contextmanager
def _noting_instance(game: vizdoom.DoomGame) -> Iterator[None]:
    """While a game starts, keep the name of its shared memory in the current folder, where it outlives a crash.

    ViZDoom draws that name inside `init`. Afterwards both ends have the memory mapped, or never will, so it can go.
    """
    over = threading.Event()

    def note() -> None:
        instance, last = "", False
        while not (instance or last):
            last = over.wait(0.0005)
            with contextlib.suppress(vizdoom.ViZDoomIsNotRunningException):
                instance = game.get_instance_id()
        if instance:
            with contextlib.suppress(OSError):
                Path(f"{instance}.instance").touch()
            over.wait()
            _remove_shared_memory(instance)
            Path(f"{instance}.instance").unlink(missing_ok=True)

    (noter := threading.Thread(target=note, daemon=True)).start()
    try:
        yield
    finally:
        over.set()
        noter.join()


def _remove_shared_memory(instance: str) -> None:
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
