"""A worker process: it starts its engines, then does the jobs that the pool sends. Run as `python -m`."""

import logging
import logging.handlers
import queue
import socket
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import cv2

from doomq.env.config import EnvConfig
from doomq.env.engine import start_watchdog
from doomq.env.env import Env
from doomq.errors import RunError
from doomq.machine import keep_freed_memory, never_preempt_on_wake, pin
from doomq.workers import lifeline
from doomq.workers.channel import Channel
from doomq.workers.messages import is_taught
from doomq.workers.workspace import Workspace


def _start_envs(configs: list[EnvConfig], envs: range, core: int) -> list[Env]:
    # Engines start on any free core.
    with ThreadPoolExecutor(2) as starter:
        games = len(configs)
        started = list(starter.map(lambda env: Env(configs[env % games], taught=is_taught(env, games)), envs))
    # Waking an engine on another core costs more than its step.
    pin([core])
    for env in started:
        env.engine.pin([core])
    return started


def serve(channel: Channel, shared_file: int) -> None:
    records: queue.SimpleQueue[logging.LogRecord] = queue.SimpleQueue()
    logging.getLogger("doomq").addHandler(logging.handlers.QueueHandler(records))
    configs, architecture, envs, core = channel.receive()

    def tell(result: Any) -> None:
        channel.send((result, [records.get().getMessage() for _ in range(records.qsize())]))

    workspace = None
    while True:
        try:
            workspace = workspace or Workspace(
                configs, architecture, _start_envs(configs, envs, core), shared_file, tell, channel.receive
            )
            job, arguments, named = channel.receive()
            result = job(workspace, *arguments, **named)
        except ConnectionError:
            return
        except RunError as error:
            result = RunError(str(error))
        except Exception:
            result = RunError(f"a worker failed:\n{traceback.format_exc()}")
        if workspace is None:
            channel.receive()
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
        connection = socket.socket(fileno=int(sys.argv[1]))
        connection.set_inheritable(False)
        serve(Channel(connection), int(sys.argv[2]))
    except BaseException:
        traceback.print_exc()  # the pool reads it
    finally:
        lifeline.leave(scratch)


if __name__ == "__main__":
    main()
