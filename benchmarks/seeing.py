"""Sight against the simpler ways: train on one map of LevDoom's seek_and_slay, and play three that look different."""

import argparse
import tempfile
from functools import partial
from pathlib import Path

from common import at_once, flags, fresh_seeds, record, trained
from others import fetch
from published import LEVDOOM

PARTS, BLIND = Path(__file__).parent / "sight" / "simpler.py", {"sight": False}
AS_A_LOSS = {"buffers": ["depth", "labels"], "encoder": f"{PARTS}:ColoursOnly", "losses": f"{PARTS}:DepthAndMask"}
WAYS = {
    "sight": [],
    "colours alone": flags(BLIND),
    "depth and a mask as a loss": flags(BLIND | AS_A_LOSS),
    "a shipped encoder": [*flags(BLIND), "--init", "deathmatch"],
    "random colours": flags(BLIND | {"transforms": f"{PARTS}:random_colours"}),
}
SETTINGS, EPISODES = flags({"steps": 30_000, "teacher": "none", "measure": "kills"}), 6

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=fresh_seeds())
    seeds = parser.parse_args().seeds
    with tempfile.TemporaryDirectory() as scratch:
        folder = fetch(Path(scratch)) / "levdoom" / "seek_and_slay"
        maps = [folder / f"{name}.cfg" for name in ("default", *LEVDOOM["seek_and_slay"][2])]
        jobs = [(maps[0], seed, EPISODES, *SETTINGS, *arguments) for arguments in WAYS.values() for seed in seeds]
        runs = iter(at_once(jobs, partial(trained, tested_on=maps)))
    record("seeing", {"options": SETTINGS} | {way: [next(runs) for _ in seeds] for way in WAYS})
