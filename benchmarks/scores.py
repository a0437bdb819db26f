"""Final scores at default settings. Runs are kept under runs/scores, so a stopped benchmark carries on."""

import argparse
from pathlib import Path
from statistics import fmean

from common import doomq_json, record


def extra_tests(scenario, long_episodes):
    return {
        "basic": {"500 episodes": ["--episodes", 500]},
        "health_gathering": {f"10,000 tics, {long_episodes} episodes": ["--tics", 10_000, "--episodes", long_episodes]},
    }.get(scenario, {})


def one_run(scenario, recipe, seed, tests):
    out = Path("runs/scores", f"{scenario}-{recipe}-{seed}")
    if out.exists():
        run = doomq_json("resume", out, "--no-report")
    else:
        run = doomq_json("train", scenario, "--recipe", recipe, "--seed", seed, "--out", out, "--no-report")
    extra = {name: doomq_json("eval", out, *how)["mean"]["return"] for name, how in tests.items()}
    return {"seed": seed, "steps": run["steps"], "seconds": run["seconds"], **run["eval"]["mean"], **extra}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenario")
    parser.add_argument("--recipe", default="fast")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--long-episodes", type=int, default=100, help="for the 10,000-tic test")
    options = parser.parse_args()
    tests = extra_tests(options.scenario, options.long_episodes)
    runs = [one_run(options.scenario, options.recipe, seed, tests) for seed in options.seeds]
    mean = {key: fmean(run[key] for run in runs) for key in runs[0] if key != "seed"}
    record(f"scores-{options.scenario}-{options.recipe}", {"runs": runs, "mean": mean})
