"""The default on Battle, which comes in Sample Factory's wheel and is not ours to ship."""

import argparse
import tempfile
from pathlib import Path

from common import record, trained
from others import fetch

CFGS = {"analog": "battle.cfg", "on-off": "battle_on_off.cfg"}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to doomq train.")
    parser.add_argument("turning", choices=CFGS)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--recipe", default="fast")
    options, arguments = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        fetch(folder := Path(scratch))
        name = f"battle-{options.turning}" + f"-{Path(options.recipe).stem}" * (options.recipe != "fast")
        result = trained(folder / CFGS[options.turning], options.seed, 100, "--recipe", options.recipe, *arguments)
        record(name, {"options": arguments, **result})
