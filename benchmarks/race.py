"""Time to a score, for doomq and its peers, on the same cores.

doomq trains afresh for each of the lengths, since its schedules depend on it, until every seed reaches the score. A
peer's time for a seed is that of its first snapshot to reach it. The medians are compared.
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
from statistics import median

from common import doomq_json, flags, record, renamed_copy

HERE = Path(__file__).resolve().parent
GOALS = {
    "defend_the_center": {"measure": "kills", "target": 16.72},
    "health_gathering_supreme": {"measure": "mean_health", "target": 42},
    "take_cover": {"measure": "return", "target": 500, "renamed": True},
}
EPISODES = 100


def doomq_race(cfg, goal, seeds, lengths):
    tried = []
    for steps in lengths:
        # No advice on aiming, which the peers could not learn from.
        settings = flags({"steps": steps, "test_episodes": 0, "eval_episodes": EPISODES, "teacher": "none"})
        for seed in seeds:
            with tempfile.TemporaryDirectory() as out:
                run = doomq_json("train", cfg, "--seed", seed, "--out", out, "--no-report", *settings)
            score = run["eval"]["mean"][goal["measure"]]
            tried.append({"seed": seed, "steps": steps, "seconds": run["seconds"], "score": score})
            print(tried[-1], flush=True)
        last = tried[-len(seeds) :]
        if all(run["score"] >= goal["target"] for run in last):
            return {"seconds": median(run["seconds"] for run in last), "tried": tried}
    raise SystemExit("not every seed of doomq arrived; give longer --lengths")


def peer_race(python, script, course):
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "_vizdoom").mkdir()  # engines that start together race to make it
        command = [python, HERE / "peers" / script, json.dumps(course)]
        paths = [str(HERE.parent / "src"), *filter(None, [os.environ.get("PYTHONPATH")])]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
        with subprocess.Popen(command, cwd=scratch, env=environment, start_new_session=True) as peer:
            try:
                peer.wait()
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(peer.pid, signal.SIGKILL)  # Sample Factory can leave engines behind
        return {"limit": course["limit"], **json.loads(Path(scratch, "result.json").read_text())}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenario", choices=GOALS)
    parser.add_argument("--seeds", type=int, nargs="+", required=True, help="ones that no tuning has seen")
    parser.add_argument("--lengths", type=int, nargs="+", required=True, help="doomq's steps")
    parser.add_argument("--sample-factory", metavar="PYTHON", type=os.path.abspath, help="its environment's python")
    parser.add_argument("--no-ppo", action="store_true", help="where it is known to be the slower peer")
    parser.add_argument("--peer-seeds", type=int, default=3, help="how many of the seeds a peer gets")
    parser.add_argument("--limit", type=int, default=300, help="seconds of training for each seed of a peer")
    parser.add_argument("--every", type=int, default=10, help="seconds between a peer's snapshots")
    options = parser.parse_args()
    if options.no_ppo and not options.sample_factory:
        parser.error("--no-ppo leaves no peer; give --sample-factory")
    goal = {"scenario": options.scenario, **GOALS[options.scenario], "episodes": EPISODES}
    with tempfile.TemporaryDirectory() as scratch:
        cfg = str(renamed_copy(options.scenario, Path(scratch)) if goal.get("renamed") else options.scenario)
        ours = doomq_race(cfg, goal, options.seeds, options.lengths)
        course = goal | {"cfg": cfg, "seeds": options.seeds[: options.peer_seeds]}
        course |= {"limit": options.limit, "every": options.every}
        peers = {} if options.no_ppo else {"Stable-Baselines3 PPO": peer_race(sys.executable, "ppo.py", course)}
        if options.sample_factory:
            peers["Sample Factory"] = peer_race(options.sample_factory, "appo.py", course)
    sooner = min(peer["seconds"] for peer in peers.values()) / ours["seconds"]
    record(f"race-{options.scenario}", {"goal": goal, "doomq": ours, "peers": peers, "times sooner": sooner})
