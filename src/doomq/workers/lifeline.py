"""No engine outlives the trainer. A worker leads a process group that holds only itself and its engines."""

import contextlib
import fcntl
import os
import select
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil

from doomq.env.engine import end_all_engines

_HEARTBEAT = 0.5  # seconds


def hold(scratch: Path) -> None:
    """End this group when the trainer closes our stdin (which its death does too), or when this worker dies."""

    def wait_for_trainer() -> None:
        while not select.select([sys.stdin], [], [], _HEARTBEAT)[0]:
            with contextlib.suppress(OSError):
                os.utime(scratch)
        leave(scratch)

    threading.Thread(target=wait_for_trainer, daemon=True).start()
    if hasattr(fcntl, "F_SETSIG"):
        # Engines inherit the read end and only we hold the write end. When that closes, however we die, the kernel
        # sends the chosen signal to the pipe's owner: SIGKILL, to our group.
        read_end, _write_end = os.pipe()
        os.set_inheritable(read_end, True)
        fcntl.fcntl(read_end, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(read_end, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(read_end, fcntl.F_SETFL, os.O_ASYNC)


def kill_if_frozen(worker: subprocess.Popen, scratch: str, patience: float) -> None:
    """In the trainer, for as long as the worker lives. Time is counted in naps: a laptop's sleep is no freeze."""
    before, still = None, 0.0
    with contextlib.suppress(psutil.Error, OSError):
        process = psutil.Process(worker.pid)
        while still < patience:
            time.sleep(_HEARTBEAT)
            signs = Path(scratch).stat().st_mtime_ns, process.cpu_times()
            resting = signs == before and process.status() != psutil.STATUS_DISK_SLEEP
            before, still = signs, still + _HEARTBEAT if resting else 0.0
        worker.kill()


def leave(scratch: Path) -> None:
    try:
        end_all_engines()
        shutil.rmtree(scratch, ignore_errors=True)
    finally:
        os.killpg(os.getpid(), signal.SIGKILL)
