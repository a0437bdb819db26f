"""A study's runs on this machine: a fixed number at a time, each a process on cores of its own."""

import logging
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from doomq import machine
from doomq.errors import InputError
from doomq.store.folder import RunFolder
from doomq.study.design import Job
from doomq.study.job import complete, mark_failed
from doomq.training.plan import memory_needed


def pool_size(jobs: Sequence[Job], wanted: int | None) -> int:
    cores = len(machine.allowed_cores())
    fitting = max(1, machine.memory_limit() // max(memory_needed(job.blueprint) for job in jobs))
    if wanted is not None and not 1 <= wanted <= min(cores, fitting):
        raise InputError(f"jobs must be from 1 to {min(cores, fitting)}: {cores} cores, and memory for {fitting} runs")
    return wanted or min(cores, fitting)


def run_locally(jobs: Sequence[Job], root: Path, size: int, tick: Callable[[], None]) -> None:
    cores, size = machine.allowed_cores(), min(size, len(jobs))
    free = [cores[slot * len(cores) // size : (slot + 1) * len(cores) // size] for slot in range(size)]
    waiting = list(reversed(jobs))
    running: dict[subprocess.Popen, tuple[Job, list[int]]] = {}
    try:
        while waiting or running:
            while waiting and free:
                job, own = waiting.pop(), free.pop()
                running[_start(job, root, own)] = job, own
            time.sleep(0.2)
            for process in [process for process in running if process.poll() is not None]:
                job, own = running.pop(process)
                _release(process)
                free.append(own)
                if process.returncode:
                    mark_failed(RunFolder(root / job.name), f"its process ended with status {process.returncode}")
            tick()
    finally:
        for process in running:
            _release(process)
        for process in running:
            process.wait()


def _start(job: Job, root: Path, cores: list[int]) -> subprocess.Popen:
    with machine.pinned(cores):
        command = [sys.executable, "-P", "-m", "doomq.study.local"]
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True)
    assert process.stdin
    pickle.dump((job, root / job.name), process.stdin)
    process.stdin.flush()
    return process


def _release(process: subprocess.Popen) -> None:
    """Closing its stdin, as our death also would, makes a job save and stop."""
    assert process.stdin
    process.stdin.close()


def _serve() -> None:
    logging.basicConfig(format="warning: %(message)s")
    job, path = pickle.load(sys.stdin.buffer)

    def stop_with_the_study() -> None:
        os.read(0, 1)
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=stop_with_the_study, daemon=True).start()
    try:
        complete(job, path)
    except KeyboardInterrupt:
        sys.exit(0)
    except InputError as live:
        print(f"warning: {live}", file=sys.stderr)


if __name__ == "__main__":
    _serve()
