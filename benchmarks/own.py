"""The default on renamed copies of ViZDoom's scenarios, as a share of the way from random play to our best."""

import argparse
import tempfile
from pathlib import Path

from common import record, renamed_copy, trained

# The measure, and the best that any agent of ours has scored or, for predict_position, the aim.
BEST = {
    "take_cover": ("return", 1068),
    "predict_position": ("return", 0.4),
    "basic": ("return", 82.6),
    "defend_the_center": ("kills", 25.3),
    "defend_the_line": ("return", 32.2),
    "deadly_corridor": ("return", 2001),
    "health_gathering": ("return", 2100),
    "health_gathering_supreme": ("return", 2023),
    "my_way_home": ("return", 0.985),
}


def one_run(scenario, seed, arguments):
    with tempfile.TemporaryDirectory() as scratch:
        result = trained(renamed_copy(scenario, Path(scratch)), seed, *arguments)
    measure, best = BEST[scenario]
    score, random = result["mean"][measure], result["random"][measure]
    return {"measure": measure, "score": score, "share": (score - random) / (best - random), **result}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to doomq train.")
    parser.add_argument("--only", nargs="+", choices=BEST, default=list(BEST))
    parser.add_argument("--seed", type=int, required=True)
    options, arguments = parser.parse_known_args()
    for scenario in options.only:
        record(f"own-{scenario}", {"options": arguments, **one_run(scenario, options.seed, arguments)})
