"""Worker processes, one for each core with work. One that dies or freezes is replaced and does its job again."""

import contextlib
import itertools
import logging
import os
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from multiprocessing import Pipe
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from doomq.env.config import EnvConfig
from doomq.env.engine import GRACE, remove_leftovers
from doomq.errors import RunError
from doomq.experience import Weights
from doomq.machine import child_environment, pinned
from doomq.network.architecture import Architecture
from doomq.workers import lifeline
from doomq.workers.buffers import shared_file
from doomq.workers.messages import Note
from doomq.workers.workspace import Workspace, in_game, load, reconfigure

log = logging.getLogger("doomq")
ATTEMPTS = 3
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Job = Callable[Concatenate[Workspace, Arguments], Result]


def ranges_of(shares: Sequence[int]) -> list[range]:
    return [range(*bounds) for bounds in itertools.pairwise(itertools.accumulate(shares, initial=0))]


class Worker:
    def __init__(self, pool: "Pool", envs: range, core: int) -> None:
        self._pool, self.envs, self.core = pool, envs, core
        self._weights: tuple | None = None
        self._deaths = 0  # over the current job
        self._start()

    def fileno(self) -> int:
        return self._channel.fileno()

    def ask(self, job: Job[Arguments, Any], *arguments: Arguments.args, **named: Arguments.kwargs) -> None:
        self._request, self._deaths = (job, arguments, named), 0
        if job is load:
            self._weights = self._request
        self.tell(self._request)

    def tell(self, message: Any) -> None:
        with contextlib.suppress(ConnectionError):  # `answer` finds the worker dead
            self._channel.send(message)

    def answer(self) -> Any:
        """The job's result, or a question that it waits to be told the answer to."""
        deaths_before = self._deaths
        while self._deaths < ATTEMPTS:
            try:
                if self._deaths > deaths_before:
                    self._replace()
                result, warnings = self._channel.recv()
            except (EOFError, OSError):
                self._deaths += 1
                continue
            for warning in (warning for warning in warnings if warning not in self._pool.warned):
                self._pool.warned.add(warning)
                log.warning("%s", warning)
            if isinstance(result, RunError):
                raise result
            return result
        raise RunError(f"a worker process died {ATTEMPTS} times over the same job: {self._last_words()}")

    def close(self) -> None:
        assert self._process.stdin
        self._process.stdin.close()  # the worker ends its engines, then itself
        self._channel.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(5)
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._stderr.close()
        remove_leftovers(Path(self._scratch))
        shutil.rmtree(self._scratch, ignore_errors=True)

    def _last_words(self) -> str:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(5)
        self._stderr.seek(max(0, os.fstat(self._stderr.fileno()).st_size - 4096))
        lines = self._stderr.read().decode(errors="replace").strip().splitlines()
        return lines[-1] if lines else "it was killed; is memory short?"

    def _start(self) -> None:
        # Engines read and write files in their current folder, so they get an empty one.
        self._scratch = tempfile.mkdtemp(prefix="doomq-")
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115
        self._channel, theirs = Pipe()
        shared = theirs.fileno(), self._pool.shared_file.fileno()
        with theirs, pinned(self._pool.cores):
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "doomq.workers.worker", *map(str, shared)],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=self._stderr,
                cwd=self._scratch,
                env=child_environment(),
                pass_fds=shared,
                start_new_session=True,
            )
        patience = self._pool.configs[0].engine_deadline + GRACE
        threading.Thread(
            target=lifeline.kill_if_frozen, args=(self._process, self._scratch, patience), daemon=True
        ).start()
        self.tell((self._pool.configs, self._pool.architecture, self.envs, self.core))

    def _replace(self) -> None:
        log.warning("a worker process died or froze; starting another")
        self.close()
        self._start()
        if self._weights:
            self._channel.send(self._weights)
            self._channel.recv()
        self._channel.send(self._request)


class Pool:
    """`shares` counts the training environments on the last cores; other cores get a worker when jobs need one."""

    def __init__(
        self,
        env: EnvConfig | Sequence[EnvConfig],
        architecture: Architecture,
        cores: Sequence[int],
        shares: Sequence[int] = (),
    ) -> None:
        self.configs = list(env) if isinstance(env, Sequence) else [env]  # one for each scenario
        self.architecture, self.cores = architecture, cores
        self.warned: set[str] = set()
        self.shared_file = shared_file()
        self._idle_cores = list(cores[: len(cores) - len(shares)])
        places = zip(ranges_of(shares), cores[len(self._idle_cores) :], strict=True)
        self.collectors = [Worker(self, envs, core) for envs, core in places]
        self._workers = list(self.collectors)
        self.beside_learner = [] if self._idle_cores else self.collectors[:1]  # which has the first core

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        for worker in self._workers:
            worker.close()
        self.shared_file.close()

    def reconfigure(self, game: int, config: EnvConfig) -> None:
        """In later workers too."""
        self.configs[game] = config
        self.ask_all(self._workers, reconfigure, game, config)

    def map(
        self,
        job: Job[..., Result],
        requests: Sequence[tuple],
        weights: Weights | None = None,
        check: Callable[[], None] = lambda: None,
        hear: Callable[[Note], None] = lambda _: None,
        game: int = 0,
    ) -> Iterator[tuple[int, Result]]:
        """Each request's index and result, as they finish. `check` is called often, and raises to abandon the rest."""
        # A worker takes a second to start, which a couple of episodes would not repay.
        while self._idle_cores and (not self._workers or len(requests) > 3 * len(self._workers)):
            self._workers.append(Worker(self, range(0), self._idle_cores.pop()))
        if weights is not None:
            self.ask_all(self._workers, load, weights)
        waiting = list(enumerate(requests))[::-1]
        busy: dict[Worker, int] = {}
        while waiting or busy:
            for worker in sorted(self._workers, key=lambda own: -own.core):  # the first core is also the caller's
                if waiting and worker not in busy:
                    busy[worker], arguments = waiting.pop()
                    worker.ask(in_game, game, job, *arguments)
            check()
            for worker in select.select(list(busy), [], [], 0.2)[0]:
                if isinstance(answer := worker.answer(), Note):
                    hear(answer)
                else:
                    yield busy.pop(worker), answer

    @staticmethod
    def ask_all(workers: Sequence[Worker], job: Job[..., Any], *arguments: Any) -> None:
        for worker in workers:
            worker.ask(job, *arguments)
        for worker in workers:
            worker.answer()
