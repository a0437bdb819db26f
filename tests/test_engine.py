"""A crash while an engine starts leaves no shared memory."""

import contextlib
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from helpers import wait_until

from doomq.env.engine import remove_leftovers

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it looks in /dev/shm")
# With its episode so far off, an engine never finishes starting.
STUCK = """
import os
from doomq.env.engine import Engine, end_all_engines, start_watchdog
from doomq.env.scenario import load_scenario
start_watchdog(lambda: (end_all_engines(), os._exit(9)))
game = load_scenario("basic").new_game()
game.set_episode_start_time(10**8)
Engine(lambda: game, 10).start()
"""


def memory_of(instance):
    return list(Path("/dev/shm").glob(f"ViZDoom*{instance}"))


def starting_engine(parent):
    """Its process and instance, once it has all its shared memory."""
    for child in parent.children():
        with contextlib.suppress(psutil.Error, ValueError):
            arguments = child.cmdline()
            if len(memory_of(instance := arguments[arguments.index("+viz_instance_id") + 1])) == 3:
                return child, instance
    return None


def test_an_engine_that_is_killed():
    """Now and then ViZDoom waits on for a dead engine, which only the watchdog ends."""
    with subprocess.Popen([sys.executable, "-c", STUCK], stderr=subprocess.PIPE, text=True) as worker:
        try:
            process, instance = wait_until(lambda: starting_engine(psutil.Process(worker.pid)), 30)
            process.kill()
            said = worker.communicate(timeout=200)[1]
        finally:
            worker.kill()
    assert ("EngineFailure" in said or worker.returncode == 9) and not memory_of(instance)


def test_a_worker_that_is_killed():
    with subprocess.Popen([sys.executable, "-c", STUCK]) as worker:
        try:
            process, instance = wait_until(lambda: starting_engine(psutil.Process(worker.pid)), 30)
        finally:
            worker.kill()
    process.kill()
    assert memory_of(instance)
    remove_leftovers(Path())
    assert not memory_of(instance)
