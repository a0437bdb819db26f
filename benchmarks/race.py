"""Time to 16.72 kills on defend_the_center, for doomq and for PPO, in one run on the same cores.

A time is the shortest training after which the agent averages 16.72 over 100 fresh episodes in each of three seeds.
doomq trains afresh for each length, since its schedules depend on it. PPO's do not, so its snapshots are scored.
"""

import argparse
import contextlib
import tempfile
from statistics import fmean, stdev

import ppo
from common import doomq_json, flags, record

from doomq.game.scenario import load_scenario
from doomq.run.plan import plan_run

SCENARIO, TARGET, EPISODES, SEEDS = "defend_the_center", 16.72, 100, (0, 1, 2)


def doomq_race(lengths):
    tried = []
    for steps in lengths:
        for seed in SEEDS:
            with tempfile.TemporaryDirectory() as out:
                settings = flags({"steps": steps, "test_episodes": 0})
                run = doomq_json("train", SCENARIO, "--seed", seed, "--out", out, "--no-report", *settings)
            tried.append(
                {"seed": seed, "steps": steps, "seconds": run["seconds"], "kills": run["eval"]["mean"]["kills"]}
            )
            print(tried[-1], flush=True)
            if tried[-1]["kills"] < TARGET:
                break
        else:
            return {"seconds": max(run["seconds"] for run in tried[-len(SEEDS) :]), "tried": tried}
    raise SystemExit("doomq did not arrive; give longer --lengths")


def score(episodes):
    """The mean, given up once it is three standard errors short."""
    kills = []
    for kill_count in episodes:
        kills.append(kill_count)
        if len(kills) >= 6 and fmean(kills) + 3 * max(1, stdev(kills)) / len(kills) ** 0.5 < TARGET:
            break
    return fmean(kills), len(kills)


def ppo_race(limit, every):
    """Each seed's first arrival. The slowest is at most PPO's time, and a seed that never arrives ends the search."""
    rules, tried, arrivals = plan_run(load_scenario(SCENARIO), "fast", {}, 0, "cpu"), [], []
    for seed in SEEDS:
        model, start_up, snapshots = ppo.train(rules, seed, limit)
        environment = ppo.Doom(rules, None)
        for seconds, steps, weights in snapshots[:0:-every][::-1]:
            model.policy.load_state_dict(weights)
            mean, episodes = score(ppo.kills(model, environment, EPISODES))
            tried.append({"seed": seed, "steps": steps, "seconds": seconds, "kills": mean, "episodes": episodes})
            print(tried[-1], flush=True)
            if mean >= TARGET:
                break
        environment.close()
        arrivals.append(seconds)
        if mean < TARGET:
            break
    return {"seconds": max(arrivals), "lower bound": mean < TARGET, "start-up seconds": start_up, "tried": tried}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lengths", type=int, nargs="+", default=[20_000, 28_000, 36_000, 48_000, 70_000])
    parser.add_argument("--limit", type=float, default=900, help="seconds of training for each of PPO's seeds")
    parser.add_argument("--every", type=int, default=2, help="rollouts between PPO's scored snapshots")
    options = parser.parse_args()
    ours = doomq_race(options.lengths)
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        peer = ppo_race(options.limit, options.every)
    record("race", {"doomq": ours, "ppo": peer, "times sooner": peer["seconds"] / ours["seconds"]})
