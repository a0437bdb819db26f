"""What the benchmarks share."""

import json
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

from doomq import machine

DOOMQ = [sys.executable, "-m", "doomq"]


def flags(settings):
    return [f"--set={key}={json.dumps(value)}" for key, value in settings.items()]


def doomq_json(*arguments):
    return json.loads(subprocess.check_output([*DOOMQ, *map(str, arguments), "--json"], stderr=subprocess.DEVNULL))


def record(name, result):
    """Print a result, and keep it under results/ with the machine that gave it."""
    setting = {"cpu": machine.processor(), "cores": len(machine.allowed_cores()), "torch": version("torch")}
    text = json.dumps({"machine": setting, **result}, indent=1)
    file = Path(__file__).parent / "results" / f"{name}.json"
    file.parent.mkdir(exist_ok=True)
    file.write_text(text + "\n")
    print(text)
