"""A long run with engines killed at random: it has to finish, with flat memory and steady speed."""

import argparse
import contextlib
import random
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from common import DOOMQ, record

from doomq.recipe.loading import load_recipe
from doomq.store.folder import RunFolder

SCENARIO = "defend_the_center"
POLL_SECONDS = 5


def soak(steps, kill_every, out):
    rng, folder, polls, kills = random.Random(0), RunFolder(out), [], 0
    process = psutil.Popen([*DOOMQ, "train", SCENARIO, "--steps", str(steps), "--out", out], stderr=subprocess.DEVNULL)
    while process.poll() is None:
        time.sleep(POLL_SECONDS)
        with contextlib.suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            if rows := folder.read_metrics():
                gigabytes = sum(member.memory_full_info().pss for member in family) / 1e9
                polls.append((rows[-1]["steps"], time.perf_counter(), gigabytes))
            engines = [member for member in family if member.name() == "vizdoom"]
            if rows and rows[-1]["steps"] < steps and engines and rng.random() < POLL_SECONDS / kill_every:
                rng.choice(engines).kill()
                kills += 1
    clock = np.array([(row["steps"], row["seconds"]) for row in folder.read_metrics() if row["kind"] == "progress"])
    edges = np.linspace(0, steps, 6)
    polled_at, _, memory = np.array(polls).T
    during = [(taken, now) for taken, now, _ in polls if steps / 100 < taken < steps * 0.99]
    (first, began), (last, ended) = during[0], during[-1]
    training = np.interp(last, *clock.T) - np.interp(first, *clock.T)
    return {
        "status": folder.info()["status"],
        "steps": steps,
        "engines killed": kills,
        "kills": folder.info()["eval"]["mean"]["kills"],
        "steps/s in each fifth": (np.diff(edges) / np.diff(np.interp(edges, *clock.T))).round().tolist(),
        "GB after each fifth": np.interp(edges[1:] - steps / 100, polled_at, memory).round(2).tolist(),
        "checkpoints, tests and logs, as a share of training": round((ended - began) / training - 1, 3),
        "peak GB": round(memory.max(), 2),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--times", type=float, default=10, help="the length, in default runs")
    parser.add_argument("--kill-every", type=float, default=20, help="mean seconds between kills")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        steps = round(options.times * load_recipe("fast", SCENARIO).steps)
        record("soak", soak(steps, options.kill_every, Path(scratch)))
