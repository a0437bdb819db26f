"""A worker process: it starts its engines, then does the jobs that the pool sends. Run as `python -m`."""

import logging
import logging.handlers
import os
import queue
import sys
import traceback
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import cv2

from doomq.env.engine import start_watchdog
from doomq.errors import RunError
from doomq.machine import keep_freed_memory, never_preempt_on_wake, pin
from doomq.workers import lifeline
from doomq.workers.workspace import Workspace


def _started(workspace: Workspace, envs: range, core: int) -> Workspace:
    workspace.hold(envs)  # on any free core
    # Waking an engine on another core costs more than its step. Later ones inherit this.
    pin([core])
    for env in workspace.envs:
        env.engine.pin([core])
    return workspace


def serve(channel: Connection, shared_file: int) -> None:
    records: queue.SimpleQueue[logging.LogRecord] = queue.SimpleQueue()
    logging.getLogger("doomq").addHandler(logging.handlers.QueueHandler(records))
    configs, architecture, envs, core = channel.recv()

    def tell(result: Any) -> None:
        channel.send((result, [records.get().getMessage() for _ in range(records.qsize())]))

    workspace = None
    while True:
        try:
            workspace = workspace or _started(
                Workspace(configs, architecture, [], shared_file, tell, channel.recv), envs, core
            )
            job, arguments, named = channel.recv()
            result = job(workspace, *arguments, **named)
        except (EOFError, ConnectionError):
            return
        except RunError as error:
            result = RunError(str(error))
        except Exception:
            result = RunError(f"a worker failed:\n{traceback.format_exc()}")
        if workspace is None:
            channel.recv()
        tell(result)


def main() -> None:
    scratch = Path.cwd()
    lifeline.hold(scratch)
    try:
        (scratch / "_vizdoom").mkdir()  # engines that start together race to make it
        cv2.setNumThreads(1)
        keep_freed_memory()
        never_preempt_on_wake()
        start_watchdog(give_up=lambda: lifeline.leave(scratch))  # the pool then replaces this worker
        channel, shared_file = map(int, sys.argv[1:])
        os.set_inheritable(channel, False)
        serve(Connection(channel), shared_file)
    except BaseException:
        traceback.print_exc()  # the pool reads it
    finally:
        lifeline.leave(scratch)


if __name__ == "__main__":
    main()
