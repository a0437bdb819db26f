"""Learning from recordings alone: 40 episodes of a shipped agent teach a short run, with no search."""

import argparse
import tempfile

from common import at_once, doomq_json, flags, fresh_seeds, record

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenario", nargs="?", default="my_way_home")
    parser.add_argument("--epsilon", type=float, default=0, help="of the source, to make it a mediocre one")
    parser.add_argument("--seeds", type=int, nargs="+", default=fresh_seeds())
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        playing = "--episodes", 40, "--seed", 1000, "--epsilon", options.epsilon
        source = doomq_json("eval", options.scenario, *playing, "--record", folder)
        settings = flags({"demonstrations": folder, "steps": 30_000})
        runs = at_once([(options.scenario, seed, 30, *settings) for seed in options.seeds])
    name = f"demonstrations-{options.scenario}" + "-mediocre" * bool(options.epsilon)
    record(name, {"epsilon": options.epsilon, "source": source["mean"], "runs": runs})
