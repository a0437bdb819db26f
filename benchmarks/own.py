"""The default recipe on renamed copies of bundled scenarios, which get no settings of their own."""

import argparse
import shutil
import tempfile
from pathlib import Path

from common import doomq_json, flags, record

from doomq.bundled import engine_folder


def renamed_copy(scenario, folder):
    source = engine_folder() / "scenarios" / scenario
    shutil.copy(source.with_suffix(".wad"), folder / "mine.wad")
    (folder / "mine.cfg").write_text(source.with_suffix(".cfg").read_text().replace(f"{scenario}.wad", "mine.wad"))
    return folder / "mine.cfg"


def one_run(scenario, scale):
    with tempfile.TemporaryDirectory() as scratch:
        cfg = renamed_copy(scenario, Path(scratch))
        # A wad's script pays some rewards, and no cfg can scale those. Scores stay in the scenario's own units.
        run = doomq_json("train", cfg, "--out", Path(scratch, "run"), "--no-report", *flags({"scenario_reward": scale}))
    return {"scale": scale, "steps": run["steps"], "seconds": run["seconds"], **run["eval"]["mean"]}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenario")
    parser.add_argument("--scales", type=float, nargs="+", default=[0.01, 1, 100])
    options = parser.parse_args()
    for scale in options.scales:
        record(f"own-{options.scenario}-x{scale:g}", one_run(options.scenario, scale))
