"""Battle without a teacher, at the default's ratio of updates and at four times that."""

import argparse
import tempfile
from pathlib import Path

from common import at_once, flags, fresh_seeds, record
from others import fetch

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=fresh_seeds())
    parser.add_argument("--ratios", nargs="+", default=["1:32", "1:8"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        cfg = fetch(Path(scratch)) / "battle.cfg"
        for ratio in options.ratios:
            settings = flags({"steps": 100_000, "teacher": "none", "ratio": ratio})
            runs = at_once([(cfg, seed, 20, *settings) for seed in options.seeds])
            record(f"updates-{ratio.replace(':', '-')}", {"options": settings, "runs": runs})
