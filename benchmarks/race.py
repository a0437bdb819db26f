"""Time to the papers' best score, for doomq and its peers, in one run on the same cores.

A time is the shortest training after which the agent averages that score over 100 fresh episodes in each of three
seeds. doomq trains afresh for each length, since its schedules depend on it. The peers' snapshots are scored.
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

from common import doomq_json, flags, record

HERE = Path(__file__).resolve().parent
GOALS = {"defend_the_center": ("kills", 16.72), "health_gathering_supreme": ("mean_health", 42)}
EPISODES, SEEDS = 100, (0, 1, 2)


def doomq_race(goal, lengths):
    tried = []
    for steps in lengths:
        for seed in SEEDS:
            with tempfile.TemporaryDirectory() as out:
                settings = flags({"steps": steps, "test_episodes": 0, "eval_episodes": EPISODES})
                run = doomq_json("train", goal["scenario"], "--seed", seed, "--out", out, "--no-report", *settings)
            score = run["eval"]["mean"][goal["measure"]]
            tried.append({"seed": seed, "steps": steps, "seconds": run["seconds"], "score": score})
            print(tried[-1], flush=True)
            if score < goal["target"]:
                break
        else:
            return {"seconds": max(run["seconds"] for run in tried[-len(SEEDS) :]), "tried": tried}
    raise SystemExit("doomq did not arrive; give longer --lengths")


def peer_race(python, script, goal, limit):
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "_vizdoom").mkdir()  # engines that start together race to make it
        command = [python, HERE / "peers" / script, json.dumps(goal | {"limit": limit})]
        environment = os.environ | {"PYTHONPATH": str(HERE.parent / "src")}
        with subprocess.Popen(command, cwd=scratch, env=environment, start_new_session=True) as peer:
            try:
                peer.wait()
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(peer.pid, signal.SIGKILL)  # Sample Factory can leave engines behind
        return {"limit": limit, **json.loads(Path(scratch, "result.json").read_text())}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenario", choices=GOALS)
    parser.add_argument("--sample-factory", metavar="PYTHON", type=os.path.abspath, help="its environment's python")
    parser.add_argument("--lengths", type=int, nargs="+", default=[*range(12_000, 100_000, 4_000)])
    parser.add_argument("--limit", type=int, default=900, help="seconds of training for each seed of a peer")
    parser.add_argument("--sample-factory-limit", type=int, help="its own limit; a peer trains on after arriving")
    parser.add_argument("--every", type=int, default=10, help="seconds between a peer's snapshots")
    options = parser.parse_args()
    measure, target = GOALS[options.scenario]
    goal = {"scenario": options.scenario, "measure": measure, "target": target, "episodes": EPISODES, "seeds": SEEDS}
    goal["every"] = options.every
    ours = doomq_race(goal, options.lengths)
    peers = {"Stable-Baselines3 PPO": peer_race(sys.executable, "ppo.py", goal, options.limit)}
    if options.sample_factory:
        limit = options.sample_factory_limit or options.limit
        peers["Sample Factory"] = peer_race(options.sample_factory, "appo.py", goal, limit)
    sooner = min(peer["seconds"] for peer in peers.values()) / ours["seconds"]
    record(f"race-{options.scenario}", {"goal": goal, "doomq": ours, "peers": peers, "times sooner": sooner})
