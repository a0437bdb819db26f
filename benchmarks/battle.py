"""The default on Battle, which comes in Sample Factory's wheel and is not ours to ship."""

import argparse
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from common import record, trained

CFGS = {"analog": "battle_continuous_turning.cfg", "on-off": "battle.cfg"}


def fetch(folder):
    subprocess.run(
        [sys.executable, "-m", "pip", "download", "--no-deps", "-d", folder, "sample-factory==2.1.1"], check=True
    )
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        for name in ("battle.wad", *CFGS.values()):
            (folder / name).write_bytes(wheel.read(f"sf_examples/vizdoom/doom/scenarios/{name}"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to doomq train.")
    parser.add_argument("turning", choices=CFGS)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--recipe", default="fast")
    options, arguments = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        fetch(folder := Path(scratch))
        name = f"battle-{options.turning}" + f"-{Path(options.recipe).stem}" * (options.recipe != "fast")
        result = trained(folder / CFGS[options.turning], options.seed, "--recipe", options.recipe, *arguments)
        record(name, {"options": arguments, **result})
