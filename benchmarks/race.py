"""The score against time, for doomq and its peers on the same cores. All are unaided, but for one more run of ours.

A score is that of the training episodes, random choices included. The clock starts with the first step.
"""

import argparse
import contextlib
import itertools
import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import RESULTS, fresh_seeds, record, this_machine, untuned_cfg
from matplotlib.figure import Figure
from others import fetch
from speed import training

import doomq
from doomq import machine
from doomq.env.scenario import load_scenario
from doomq.store.folder import RunFolder
from doomq.training.plan import plan_run

HERE = Path(__file__).resolve().parent
MEASURES = {"battle": "kills", "health_gathering_supreme": "mean_health", "hasard/remedy_rush": "return"}
RACERS = {
    "unaided": "doomq, unaided", "default": "doomq, default", "appo": "Sample Factory", "ppo": "Stable-Baselines3 PPO",
}  # fmt: skip
WINDOW, POINTS = 0.15, 40  # a point is the mean of the episodes that ended in this share of the race before it


def ours(cfg, seed, seconds, unaided):
    """Its schedules need a length, which a short trial of its speed gives. It is stopped if that was too long."""
    settings = {"unaided": unaided, "test_episodes": 0, "eval_episodes": 1}
    speed = training(plan_run(load_scenario(cfg), "fast", settings), machine.allowed_cores(), duration=5)["steps/s"]
    with tempfile.TemporaryDirectory() as out:
        doomq.train(
            cfg, settings=settings, steps=int(speed * seconds), seed=seed, out=out, progress=False, report=False,
            callback=lambda row: row.get("seconds", 0) > seconds,
        )  # fmt: skip
        return timed_episodes(RunFolder(Path(out)))


def timed_episodes(folder):
    rows = folder.read_metrics()
    clock = np.transpose([(row["steps"], row["seconds"]) for row in rows if row["kind"] == "progress"])
    return [
        row | {"seconds": np.interp(row["steps"], *clock)}
        for row in rows
        if row["kind"] == "episode" and not row.get("taught")
    ]


def peer(python, script, cfg, seed, seconds, device="cpu"):
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "_vizdoom").mkdir()  # engines that start together race to make it
        command = [python, HERE / "peers" / script, cfg, str(seed), str(seconds), scratch, device]
        paths = [str(HERE.parent / "src"), *filter(None, [os.environ.get("PYTHONPATH")])]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
        with subprocess.Popen(command, cwd=scratch, env=environment, start_new_session=True) as process:
            try:
                if process.wait():
                    raise SystemExit(f"{script} failed")
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)  # Sample Factory can leave engines behind
        return list(map(json.loads, Path(scratch, "episodes.jsonl").read_text().splitlines()))


def curve(episodes, measure, seconds):
    ended, scores = np.transpose([(episode["seconds"], episode[measure]) for episode in episodes])
    windows = [(at, (ended > at - WINDOW * seconds) & (ended <= at)) for at in times(seconds)]
    return [[round(at, 2), round(scores[inside].mean(), 2)] for at, inside in windows if inside.any()]


def times(seconds):
    return np.linspace(0, seconds, POINTS + 1)[1:]


def scores_of(runs, seconds):
    return np.array([np.interp(times(seconds), *np.transpose(run["curve"])) for run in runs])


def verdict(racers, seconds):
    """By the means over the seeds. Our goal is the better peer's final score."""
    means = {name: scores_of(runs, seconds).mean(0) for name, runs in racers.items() if runs}
    if len(means) < len(RACERS):
        return {}
    sooner = times_sooner(means[RACERS["unaided"]], max(means[RACERS[peer]][-1] for peer in ("appo", "ppo")))
    return {"final": {name: round(mean[-1], 2) for name, mean in means.items()}, "times sooner": sooner}


def times_sooner(scores, goal):
    """A racer has arrived once it no longer falls below the goal."""
    arrival = np.flatnonzero(scores < goal).max(initial=-1) + 2
    return POINTS / arrival if arrival <= POINTS else None


def recorded(name, seconds):
    """The runs so far. Those of another machine or length cannot be compared."""
    if not (file := RESULTS / f"{name}.json").exists():
        return {}
    race = json.loads(file.read_text())
    if (race["machine"], race["seconds"]) != (this_machine(), seconds):
        raise SystemExit(f"{file} was run for {race['seconds']:g} s on {race['machine']}; delete it to start again")
    return race["racers"]


def plot():
    """Every race that has been recorded."""
    files = sorted(RESULTS.glob("race-*.json"))
    figure = Figure((10, 3), layout="constrained")
    for axes, file in zip(figure.subplots(1, len(files), squeeze=False)[0], files, strict=True):
        race = json.loads(file.read_text())
        for racer, runs in (own for own in race["racers"].items() if own[1]):
            scores, at = scores_of(runs, race["seconds"]), times(race["seconds"])
            (line,) = axes.plot(at, scores.mean(0), label=racer)
            axes.fill_between(at, scores.min(0), scores.max(0), color=line.get_color(), alpha=0.2, linewidth=0)
        axes.set(title=file.stem.removeprefix("race-"), xlabel="seconds", ylabel=race["measure"].replace("_", " "))
        axes.set(xlim=(0, None), ylim=(0, None))
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(HERE.parent / "docs/race.png")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "sample_factory", metavar="PYTHON", type=os.path.abspath, help="of Sample Factory's environment"
    )
    parser.add_argument("--seeds", type=int, nargs="+", default=fresh_seeds())
    parser.add_argument("--seconds", type=float, default=300)
    parser.add_argument("--only", nargs="+", choices=MEASURES, default=MEASURES)
    parser.add_argument("--racers", nargs="+", choices=RACERS, default=RACERS)
    parser.add_argument("--add", action="store_true", help="keep these racers' recorded runs, and make the missing")
    options = parser.parse_args()
    pythons, seconds = {"appo": options.sample_factory, "ppo": sys.executable}, options.seconds
    kept = [label for racer, label in RACERS.items() if options.add or racer not in options.racers]
    with tempfile.TemporaryDirectory() as scratch:
        folder = fetch(Path(scratch))
        for scenario in options.only:
            cfg, measure, name = untuned_cfg(scenario, folder), MEASURES[scenario], f"race-{Path(scenario).name}"
            earlier = recorded(name, seconds) if kept else {}
            racers = {label: earlier.get(label, []) if label in kept else [] for label in RACERS.values()}
            for seed, racer in itertools.product(options.seeds, options.racers):
                if seed in [run["seed"] for run in racers[RACERS[racer]]]:
                    continue
                if racer in pythons:
                    episodes = peer(pythons[racer], f"{racer}.py", cfg, seed, seconds)
                else:
                    episodes = ours(cfg, seed, seconds, racer == "unaided")
                run = {"seed": seed, "episodes": len(episodes), "curve": curve(episodes, measure, seconds)}
                racers[RACERS[racer]].append(run)
                record(name, {"measure": measure, "seconds": seconds, "racers": racers} | verdict(racers, seconds))
    plot()
