"""The default against `--unaided` on one scenario, with the same three fresh seeds."""

import argparse
from pathlib import Path

from common import fresh_seeds, record, trained_at_once

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to doomq train.")
    parser.add_argument("scenario", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=fresh_seeds())
    options, arguments = parser.parse_known_args()
    jobs = [(options.scenario, seed, *arguments, *arm) for arm in ([], ["--unaided"]) for seed in options.seeds]
    runs, count = trained_at_once(jobs), len(options.seeds)
    record(f"aids-{options.scenario.stem}", {"options": arguments, "default": runs[:count], "unaided": runs[count:]})
