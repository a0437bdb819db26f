"""What the benchmarks share."""

import json
import math
import queue
import random
import re
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path
from statistics import fmean

from doomq import machine
from doomq.bundled import engine_folder
from doomq.store.folder import RunFolder

DOOMQ = [sys.executable, "-m", "doomq"]
RESULTS = Path(__file__).parent / "results"


def flags(settings):
    return [f"--set={key}={json.dumps(value)}" for key, value in settings.items()]


def doomq_json(*arguments):
    return json.loads(subprocess.check_output([*DOOMQ, *map(str, arguments), "--json"], stderr=subprocess.DEVNULL))


def renamed_copy(scenario, folder):
    source = engine_folder() / "scenarios" / scenario
    copy = folder / f"my_{scenario}.cfg"
    shutil.copy(source.with_suffix(".wad"), copy.with_suffix(".wad"))
    copy.write_text(source.with_suffix(".cfg").read_text().replace(f"{scenario}.wad", f"{copy.stem}.wad"))
    return copy


def untuned_cfg(name, folder):
    """One that was fetched into the folder, or else a renamed copy of ViZDoom's."""
    return cfg if (cfg := folder / f"{name}.cfg").exists() else renamed_copy(name, folder)


def trained(scenario, seed, episodes, *arguments, tested_on=()):
    """Train, and give what a table of results needs. Its test episodes follow from the seed, so are as fresh."""
    with tempfile.TemporaryDirectory() as run:
        untested = flags({"test_episodes": 0, "eval_episodes": 1})
        doomq_json("train", scenario, *arguments, *untested, "--seed", seed, "--out", run, "--no-report")
        result = summary(Path(run))
        scoring = "eval", run, "--episodes", episodes, "--seed", 100 * seed, "--trust-code"
        if tested_on:
            measure = result["measure"]
            result["mean"] = {cfg.stem: doomq_json(*scoring, "--scenario", cfg)["mean"][measure] for cfg in tested_on}
        else:
            scored = doomq_json(*scoring)
            result |= {"mean": scored["mean"], "std": scored["std"]}
    print(Path(scenario).stem, seed, *arguments, result["mean"], file=sys.stderr, flush=True)
    return result | {"episodes": episodes}


def at_once(jobs, work=trained):
    """The arguments of `work` for each. Each has one core, beside the others, so their seconds mean little."""
    free = queue.SimpleQueue()
    for core in machine.allowed_cores():
        free.put(core)

    def on_a_core(job):
        with machine.pinned([core := free.get()]):
            result = work(*job)
        free.put(core)
        return result

    with ThreadPoolExecutor(free.qsize()) as runner:
        return list(runner.map(on_a_core, jobs))


def at_random(scenario, episodes):
    """The means of random play."""
    with tempfile.TemporaryDirectory() as run:
        settings = flags({"unaided": True, "steps": 8, "test_episodes": 0, "eval_episodes": 1})
        doomq_json("train", scenario, *settings, "--out", run, "--no-report")
        return doomq_json("eval", run, "--epsilon", 1, "--episodes", episodes)["mean"]


def fresh_seeds(count=3):
    return random.SystemRandom().sample(range(1000, 10_000), count)


def summary(run):
    info = RunFolder(run).info()
    kept = ("seed", "steps", "seconds", "hardware", "search", "measure", "aids", "teacher")
    return {key: info[key] for key in kept if key in info} | {"curve": curve(run, info)}


def curve(run, info, points=10):
    """The steps, and the mean measure of the training episodes without a teacher, in equal parts of the run."""
    parts = defaultdict(list)
    for row in RunFolder(run).read_metrics():
        if row["kind"] == "episode" and not row.get("taught"):
            parts[math.ceil(row["steps"] * points / info["steps"])].append(row[info["measure"]])
    return [[part * info["steps"] // points, round(fmean(scores), 3)] for part, scores in parts.items()]


def this_machine():
    return {
        "cpu": machine.processor(model=True),
        "cores": len(machine.allowed_cores()),
        "torch": version("torch"),
        "doomq": version("doomq"),
    }


def record(name, result):
    """Print a result, and keep it under results/ with the machine that gave it."""
    text = json.dumps({"machine": this_machine(), **result}, indent=1)
    text = re.sub(
        r'"(curve|mean|std|random)": (\[.*?\]\s*\]|{.*?})', lambda own: " ".join(own[0].split()), text, flags=re.S
    )
    (RESULTS / f"{name}.json").write_text(text + "\n")
    print(text)
