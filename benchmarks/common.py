"""What the benchmarks share."""

import json
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

from doomq import machine

DOOMQ = [sys.executable, "-m", "doomq"]
RESULTS = Path(__file__).parent / "results"


def flags(settings):
    return [f"--set={key}={json.dumps(value)}" for key, value in settings.items()]


def doomq_json(*arguments):
    return json.loads(subprocess.check_output([*DOOMQ, *map(str, arguments), "--json"], stderr=subprocess.DEVNULL))


def this_machine():
    return {"cpu": machine.processor(model=True), "cores": len(machine.allowed_cores()), "torch": version("torch")}


def record(name, result):
    """Print a result, and keep it under results/ with the machine that gave it."""
    text = json.dumps({"machine": this_machine(), **result}, indent=1)
    (RESULTS / f"{name}.json").write_text(text + "\n")
    print(text)
