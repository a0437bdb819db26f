"""The score against time, for doomq and its peers on the same cores. All are unaided, but for one more run of ours.

A score is that of the training episodes, random choices included. The clock starts with the first step.
"""

import argparse
import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import RESULTS, doomq_json, flags, fresh_seeds, record, untuned_cfg
from matplotlib.figure import Figure
from others import fetch
from speed import training

from doomq import machine
from doomq.env.scenario import load_scenario
from doomq.store.folder import RunFolder
from doomq.training.plan import plan_run

HERE = Path(__file__).resolve().parent
MEASURES = {"battle": "kills", "health_gathering_supreme": "mean_health", "hasard/remedy_rush": "return"}
OURS, PEERS = ("doomq, unaided", "doomq, default"), ("Sample Factory", "Stable-Baselines3 PPO")
WINDOW, POINTS = 0.15, 40  # a point is the mean of the episodes that ended in this share of the race before it


def ours(cfg, seed, seconds, unaided):
    """Its schedules need a length, which a short trial of its speed gives."""
    settings = {"unaided": unaided, "test_episodes": 0, "eval_episodes": 1}
    speed = training(plan_run(load_scenario(cfg), "fast", settings), machine.allowed_cores(), duration=3)["steps/s"]
    with tempfile.TemporaryDirectory() as out:
        doomq_json(
            "train", cfg, "--seed", seed, "--out", out, "--no-report", "--steps", int(speed * seconds), *flags(settings)
        )
        rows = RunFolder(Path(out)).read_metrics()
    clock = np.transpose([(row["steps"], row["seconds"]) for row in rows if row["kind"] == "progress"])
    return [
        row | {"seconds": np.interp(row["steps"], *clock)}
        for row in rows
        if row["kind"] == "episode" and not row.get("taught")
    ]


def peer(python, script, cfg, seed, seconds):
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "_vizdoom").mkdir()  # engines that start together race to make it
        command = [python, HERE / "peers" / script, cfg, str(seed), str(seconds), scratch]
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
    """Ours has arrived once its mean over the seeds no longer falls below the better peer's final one."""
    means = {name: scores_of(runs, seconds).mean(0) for name, runs in racers.items()}
    behind = np.flatnonzero(means[OURS[0]] < max(means[name][-1] for name in PEERS)).max(initial=-1)
    sooner = seconds / times(seconds)[behind + 1] if behind + 1 < POINTS else None
    return {"final": {name: round(mean[-1], 2) for name, mean in means.items()}, "times sooner": sooner}


def plot():
    """Every race that has been recorded."""
    files = sorted(RESULTS.glob("race-*.json"))
    figure = Figure((10, 3), layout="constrained")
    for axes, file in zip(figure.subplots(1, len(files), squeeze=False)[0], files, strict=True):
        race = json.loads(file.read_text())
        for racer, runs in race["racers"].items():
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
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, seconds = fetch(Path(scratch)), options.seconds
        for name in options.only:
            measure = MEASURES[name]
            cfg = untuned_cfg(name, folder)
            racers = {racer: [] for racer in (*OURS, *PEERS)}
            for seed in options.seeds:
                played = [ours(cfg, seed, seconds, unaided) for unaided in (True, False)]
                played += [
                    peer(*own, cfg, seed, seconds)
                    for own in [(options.sample_factory, "appo.py"), (sys.executable, "ppo.py")]
                ]
                for runs, episodes in zip(racers.values(), played, strict=True):
                    runs.append({"seed": seed, "episodes": len(episodes), "curve": curve(episodes, measure, seconds)})
            result = {"measure": measure, "seconds": seconds, "racers": racers}
            record(f"race-{Path(name).name}", result | verdict(racers, seconds))
    plot()
