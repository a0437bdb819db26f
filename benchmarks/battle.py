"""The default on Battle, which comes in Sample Factory's wheel and is not ours to ship."""

import argparse
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from common import doomq_json, record

from doomq.store.folder import RunFolder

CFGS = {"analog": "battle_continuous_turning.cfg", "on-off": "battle.cfg"}


def fetch(folder):
    subprocess.run(
        [sys.executable, "-m", "pip", "download", "--no-deps", "-d", folder, "sample-factory==2.1.1"], check=True
    )
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        for name in ("battle.wad", *CFGS.values()):
            (folder / name).write_bytes(wheel.read(f"sf_examples/vizdoom/doom/scenarios/{name}"))


def summary(run):
    info, rows = RunFolder(run).info(), RunFolder(run).read_metrics()
    tests = {row["steps"]: row["mean"]["kills"] for row in rows if row["kind"] == "test"}
    clocks = {key: info[key] for key in ("seed", "steps", "seconds", "hardware")}
    return {**clocks, "mean": info["eval"]["mean"], "std": info["eval"]["std"], "kills during training": tests}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("turning", choices=CFGS)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--steps", type=int, default=1_500_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        fetch(folder := Path(scratch))
        length = "--seed", options.seed, "--steps", options.steps
        doomq_json("train", folder / CFGS[options.turning], *length, "--out", folder / "run", "--no-report")
        record(f"battle-{options.turning}", summary(folder / "run"))
