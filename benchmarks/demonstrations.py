"""my_way_home from 40 recorded episodes of the shipped agent, with no search, on three fresh seeds."""

import argparse
import tempfile

from common import doomq_json, flags, fresh_seeds, record, trained_at_once

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to the recordings' doomq eval.")
    parser.add_argument("--seeds", type=int, nargs="+", default=fresh_seeds())
    parser.add_argument("--name", default="demonstrations", help="of the file in results/")
    options, arguments = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        source = doomq_json("eval", "my_way_home", "--episodes", 40, "--seed", 1000, "--record", folder, *arguments)
        settings = flags({"demonstrations": folder, "steps": 30_000, "test_episodes": 0, "eval_episodes": 30})
        runs = trained_at_once([("my_way_home", seed, *settings) for seed in options.seeds])
    record(options.name, {"options": arguments, "source": source["mean"]["return"], "runs": runs})
