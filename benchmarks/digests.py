"""The weights' digest after a short run of each named recipe. A change that should alter no result alters none of them.

Run it before and after, on one machine, and compare the two outputs.
"""

import hashlib
import tempfile

from safetensors.numpy import load_file

import doomq

SHORT = {"steps": 400, "learning_starts": 200, "batch": 4, "replay": 1000, "ratio": "1:16", "epochs": 2, "players": 2}
UNSCORED = {"test_episodes": 0, "eval_episodes": 1, "time_limit": 120}
CASES = [
    *(("basic", name) for name in ("dqn", "drqn", "d4rqn", "c51m", "rainbow", "fast_pixels")),
    ("defend_the_center", "fast"),
    ("health_gathering_supreme", "fast"),
    ("health_gathering_supreme", "aitchison"),
]


def digest(scenario, recipe):
    with tempfile.TemporaryDirectory() as out:
        doomq.train(scenario, recipe=recipe, settings=SHORT | UNSCORED, out=out, progress=False, report=False)
        weights = load_file(f"{out}/agent.safetensors")
    return hashlib.sha256(b"".join(weights[name].tobytes() for name in sorted(weights))).hexdigest()[:16]


if __name__ == "__main__":
    for case in CASES:
        print(*case, digest(*case), flush=True)
