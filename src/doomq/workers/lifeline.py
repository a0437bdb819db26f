"""No engine outlives the trainer. A worker leads a process group that holds only itself and its engines."""

import fcntl
import os
import shutil
import signal
import sys
import threading
from pathlib import Path

from doomq.env.engine import end_all_engines


def hold(scratch: Path) -> None:
    """End this group when the trainer closes our stdin (which its death does too), or when this worker dies."""

    def wait_for_trainer() -> None:
        sys.stdin.buffer.read()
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


def leave(scratch: Path) -> None:
    try:
        end_all_engines()
        shutil.rmtree(scratch, ignore_errors=True)
    finally:
        os.killpg(os.getpid(), signal.SIGKILL)
