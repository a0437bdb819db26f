"""The default against `--unaided` on one scenario, with the same three fresh seeds."""

import argparse
from pathlib import Path

from common import at_once, at_random, flags, fresh_seeds, record

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to doomq train.")
    parser.add_argument("scenario", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=fresh_seeds())
    parser.add_argument("--episodes", type=int, default=20)
    parser.add_argument("--teacher", help="in place of the default's")
    options, arguments = parser.parse_known_args()
    aided = flags({"teacher": options.teacher}) if options.teacher else []
    jobs = [
        (options.scenario, seed, options.episodes, *arguments, *arm)
        for arm in (aided, ["--unaided"])
        for seed in options.seeds
    ]
    runs, count = at_once(jobs), len(options.seeds)
    result = {"options": [*arguments, *aided], "default": runs[:count], "unaided": runs[count:]}
    record(f"aids-{options.scenario.stem}", result | {"random": at_random(options.scenario, options.episodes)})
