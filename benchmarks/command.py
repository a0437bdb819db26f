"""The whole of `doomq train`, from the command to its report, for this code and an earlier commit's in turn."""

import argparse
import os
import subprocess
import tempfile
import time
from pathlib import Path
from unittest import mock

from common import doomq_json, fresh_seeds, record
from others import fetch

ROOT = Path(__file__).resolve().parent.parent
COMMANDS = {"defend_the_center": [], "battle": ["--steps", 100_000]}


def timed(source, scenario, seed, *arguments):
    with tempfile.TemporaryDirectory() as run, mock.patch.dict(os.environ, PYTHONPATH=str(source)):
        started = time.perf_counter()
        result = doomq_json("train", scenario, *arguments, "--seed", seed, "--out", run)
        seconds = time.perf_counter() - started
    return {"seed": seed, "seconds": seconds, "training": result["seconds"], "kills": result["eval"]["mean"]["kills"]}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit", help="one without compiled kernels, such as a release before 0.4")
    parser.add_argument("scenario", choices=COMMANDS)
    parser.add_argument("--seeds", type=int, nargs="+", default=fresh_seeds())
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        archive = subprocess.check_output(["git", "archive", options.commit, "src"], cwd=ROOT)
        subprocess.run(["tar", "x"], input=archive, cwd=scratch, check=True)
        sources, scenario = {"now": ROOT / "src", options.commit: Path(scratch, "src")}, options.scenario
        if scenario == "battle":
            scenario = fetch(Path(scratch)) / "battle.cfg"
        runs = {name: [] for name in sources}
        for source in sources.values():
            timed(source, "basic", 0, "--steps", 100, "--set", "eval_episodes=1")  # so that neither compiles its Python
        for seed in options.seeds:
            for name, source in sources.items():
                runs[name].append(timed(source, scenario, seed, *COMMANDS[options.scenario]))
    record(f"command-{options.scenario}", runs)
