"""Final scores at default settings. Runs are kept under runs/scores, so a stopped benchmark carries on."""

import argparse
from pathlib import Path
from statistics import fmean

from common import doomq_json, record

EXTRA_TESTS = {
    "basic": {"500 episodes": ["--episodes", 500]},
    "health_gathering": {"10,000 tics": ["--tics", 10_000]},
}


def one_run(scenario, recipe, seed):
    out = Path("runs/scores", f"{scenario}-{recipe}-{seed}")
    if out.exists():
        run = doomq_json("resume", out, "--no-report")
    else:
        run = doomq_json("train", scenario, "--recipe", recipe, "--seed", seed, "--out", out, "--no-report")
    extra = {
        name: doomq_json("eval", out, *how)["mean"]["return"] for name, how in EXTRA_TESTS.get(scenario, {}).items()
    }
    return {"seed": seed, "steps": run["steps"], "seconds": run["seconds"], **run["eval"]["mean"], **extra}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenario")
    parser.add_argument("--recipe", default="fast")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    options = parser.parse_args()
    runs = [one_run(options.scenario, options.recipe, seed) for seed in options.seeds]
    mean = {key: fmean(run[key] for run in runs) for key in runs[0] if key != "seed"}
    record(f"scores-{options.scenario}-{options.recipe}", {"runs": runs, "mean": mean})
