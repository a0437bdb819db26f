"""A worker process: it starts its engines, then does the jobs that the pool sends. Run as `python -m`."""

import logging
import logging.handlers
import queue
import socket
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from doomq.errors import RunError
from doomq.game.engine import start_watchdog
from doomq.game.player import Player, Rules
from doomq.machine import keep_freed_memory, never_preempt_on_wake, pin
from doomq.play import lifeline
from doomq.play.channel import Channel
from doomq.play.jobs import Jobs


def _prepare(rules: Rules, players: int, core: int) -> Jobs:
    # Engines start on any free core.
    with ThreadPoolExecutor(2) as starter:
        started = list(starter.map(Player, [rules] * players))
    # Waking an engine on another core costs more than its step.
    pin([core])
    for player in started:
        player.engine.pin([core])
    return Jobs(rules, started)


def serve(channel: Channel) -> None:
    records: queue.SimpleQueue[logging.LogRecord] = queue.SimpleQueue()
    logging.getLogger("doomq").addHandler(logging.handlers.QueueHandler(records))
    setup = channel.receive()
    jobs = None
    while True:
        try:
            jobs = jobs or _prepare(*setup)
            name, arguments = channel.receive()
            result = getattr(jobs, name)(*arguments)
        except ConnectionError:
            return
        except RunError as error:
            result = RunError(str(error))
        except Exception:
            result = RunError(f"a worker failed:\n{traceback.format_exc()}")
        if jobs is None:
            channel.receive()
        channel.send((result, [records.get().getMessage() for _ in range(records.qsize())]))


def main() -> None:
    scratch = Path.cwd()
    lifeline.hold(scratch)
    try:
        (scratch / "_vizdoom").mkdir()  # engines that start together race to make it
        keep_freed_memory()
        never_preempt_on_wake()
        start_watchdog(give_up=lambda: lifeline.leave(scratch))  # the pool then replaces this worker
        connection = socket.socket(fileno=int(sys.argv[1]))
        connection.set_inheritable(False)
        serve(Channel(connection))
    finally:
        lifeline.leave(scratch)


if __name__ == "__main__":
    main()
