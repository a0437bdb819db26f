"""On a GPU: `large` on Battle, then Sample Factory for as long. Both get hints and sight, and no teacher."""

import argparse
import os
import tempfile
from pathlib import Path

from common import doomq_json, flags, record, summary
from others import fetch
from race import curve, peer, scores_of, timed_episodes, times_sooner

from doomq.store.folder import RunFolder

SETTINGS = {"teacher": "none", "test_episodes": 0, "eval_episodes": 100, "checkpoint_seconds": 1000}


def large(cfg, seed, *arguments):
    with tempfile.TemporaryDirectory() as out:
        options = "--recipe", "large", "--device", "cuda", "--seed", seed, "--out", out, "--no-report"
        doomq_json("train", cfg, *options, *flags(SETTINGS), *arguments)
        folder, result = RunFolder(Path(out)), summary(Path(out))
        scored = {key: folder.info()["eval"][key] for key in ("mean", "std")}
        return result | scored | {"curve": curve(timed_episodes(folder), "kills", result["seconds"])}


def sample_factory(python, cfg, seed, seconds):
    episodes = peer(python, "appo.py", cfg, seed, seconds, "cuda")
    return {"tics": sum(own["tics"] for own in episodes), "curve": curve(episodes, "kills", seconds)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to doomq train.")
    parser.add_argument(
        "sample_factory", metavar="PYTHON", type=os.path.abspath, help="of Sample Factory's environment"
    )
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--maps", type=Path, help="a folder that others.py has filled")
    options, arguments = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        cfg = fetch((options.maps or Path(scratch)).resolve()) / "battle.cfg"
        ours = large(cfg, options.seed, *arguments)
        record("gpu-race", result := {"options": arguments, "doomq": ours})
        theirs = sample_factory(options.sample_factory, cfg, options.seed, ours["seconds"])
    sooner = times_sooner(scores_of([ours], ours["seconds"])[0], theirs["curve"][-1][1])
    record("gpu-race", result | {"Sample Factory": theirs, "times sooner": sooner})
