"""On a GPU: the CUDA tests, one full-size update, its error against plain fp32 on the CPU, and training's speed."""

import subprocess
import sys
import time
from pathlib import Path

import torch
from common import record
from speed import limits_of_large, training
from update import CASES, build, gradient_error

from doomq import machine
from doomq.env.scenario import load_scenario
from doomq.network.device import repeatable
from doomq.training.plan import plan_run

UPDATES = 200
SECONDS = 5


def update_seconds(name, scenario, precision):
    """From a batch whose frames are on the GPU, as the replay gives it, to the end of the optimizer's step."""
    learner, _, _, batch, _ = build(name, scenario, "cuda", precision=precision)
    batch = batch._replace(frames=torch.from_numpy(batch.frames).cuda())
    with repeatable(1):
        for count in (10, UPDATES):
            started = time.perf_counter()
            for seed in range(count):
                learner.update(batch, 1e-5, seed)
            torch.cuda.synchronize()
    return (time.perf_counter() - started) / UPDATES


def training_speed(name, scenario):
    blueprint = plan_run(load_scenario(scenario), name, {})
    return training(blueprint, machine.allowed_cores(), "cuda", SECONDS)["steps/s"]


if __name__ == "__main__":
    tests = Path(__file__).parent.parent / "tests/test_devices.py"
    subprocess.run([sys.executable, "-m", "pytest", "-q", tests, "-k", "cuda"], check=True)
    results = {
        name: {
            "seconds": {kind: update_seconds(name, scenario, kind) for kind in ("fp32", "auto")},
            "gradient error": {kind: gradient_error(name, scenario, kind, "cuda") for kind in ("fp32", "auto")},
            "steps/s": training_speed(name, scenario),
        }
        for name, scenario in CASES.items()
    }
    results |= {name: {"steps/s": training_speed(name, "defend_the_center")} for name in ("fast", "large")}
    results["large"] |= limits_of_large("cuda", SECONDS)
    record("gpu", {"gpu": torch.cuda.get_device_name(), **results})
