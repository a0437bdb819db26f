"""Train against bots on some maps of ViZDoom's competition, and play seven bots on the others."""

import argparse
import tempfile
from pathlib import Path

from common import doomq_json, record, summary

from doomq.bundled import engine_folder

WAD = "cig_with_unknown.wad"
SEEN, UNSEEN = ["map01", "map02", "map03"], ["map04", "map05"]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to doomq train.")
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--matches", type=int, default=10, help="on each map")
    options, arguments = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        cfg, run, scenarios = Path(scratch, "unseen.cfg"), Path(scratch, "run"), engine_folder() / "scenarios"
        cfg.write_text((scenarios / "cig.cfg").read_text().replace("cig.wad", WAD))
        Path(scratch, WAD).symlink_to(scenarios / WAD)
        game = "--set=bots=7", "--set=time_limit=4200", f"--set=maps=[{','.join(SEEN)}]"
        game += "--set=test_episodes=0", "--set=eval_episodes=1"
        doomq_json("train", cfg, "--seed", options.seed, "--out", run, "--no-report", *game, *arguments)
        means = {
            name: doomq_json(
                "eval", run, "--episodes", options.matches, "--seed", 100 * options.seed, f"--set=maps={name}"
            )["mean"]
            for name in (SEEN[0], *UNSEEN)
        }
        record("unseen", {"options": arguments, "trained on": SEEN, **summary(run), "mean": means})
