"""Eight varied scenarios for a short time on three fresh seeds: the measure by which to judge a change to the default.

A run's share is of the way from random play to the best score known.
"""

import argparse
import tempfile
from pathlib import Path

from common import at_once, at_random, flags, fresh_seeds, record, untuned_cfg
from others import fetch

from doomq.statistics import interquartile_mean

STEPS, EPISODES = 40_000, 10
# The measure and the best known: Sample Factory's on Battle, PPO's in HASARD's plots, and otherwise our own.
RENAMED = {
    "defend_the_center": ("kills", 25.3),
    "defend_the_line": ("return", 32.2),
    "deadly_corridor": ("return", 2061),
    "health_gathering_supreme": ("return", 2023),
}
OTHERS = {
    "battle": ("kills", 59.4),
    "hasard/remedy_rush": ("return", 51),
    "hasard/collateral_damage": ("return", 79),
    "levdoom/seek_and_slay/default": ("kills", 32.6),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to doomq train.")
    parser.add_argument("--seeds", type=int, nargs="+", default=fresh_seeds())
    parser.add_argument("--name", default="yardstick", help="of the file in results/")
    options, arguments = parser.parse_known_args()
    settings = flags({"steps": STEPS})
    with tempfile.TemporaryDirectory() as scratch:
        folder, scenarios = fetch(Path(scratch)), {}
        for name, (measure, best) in (RENAMED | OTHERS).items():
            scenarios[name] = untuned_cfg(name, folder), measure, best
        jobs = [
            (cfg, seed, EPISODES, *settings, *arguments) for cfg, _, _ in scenarios.values() for seed in options.seeds
        ]
        results = iter(at_once(jobs))
        at_chance = iter(at_once([(cfg, EPISODES) for cfg, _, _ in scenarios.values()], at_random))
    rows = {}
    for name, (_, measure, best) in scenarios.items():
        runs = [next(results) for _ in options.seeds]
        scores, random = [run["mean"][measure] for run in runs], next(at_chance)[measure]
        rows[name] = {"measure": measure, "random": random, "best": best, "scores": scores}
        rows[name] |= {"shares": [(score - random) / (best - random) for score in scores]}
        rows[name] |= {"aids": [run["aids"] for run in runs]}
    shares = [share for row in rows.values() for share in row["shares"]]
    overall = {"interquartile mean": interquartile_mean(shares), "worst": min(shares)}
    record(options.name, {"seeds": options.seeds, "options": [*settings, *arguments], "scenarios": rows, **overall})
