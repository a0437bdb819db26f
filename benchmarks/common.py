"""What the benchmarks share."""

import json
import shutil
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

from doomq import machine
from doomq.bundled import engine_folder
from doomq.store.folder import RunFolder

DOOMQ = [sys.executable, "-m", "doomq"]
RESULTS = Path(__file__).parent / "results"


def flags(settings):
    return [f"--set={key}={json.dumps(value)}" for key, value in settings.items()]


def doomq_json(*arguments):
    return json.loads(subprocess.check_output([*DOOMQ, *map(str, arguments), "--json"], stderr=subprocess.DEVNULL))


def renamed_copy(scenario, folder):
    source = engine_folder() / "scenarios" / scenario
    shutil.copy(source.with_suffix(".wad"), folder / "mine.wad")
    (folder / "mine.cfg").write_text(source.with_suffix(".cfg").read_text().replace(f"{scenario}.wad", "mine.wad"))
    return folder / "mine.cfg"


def trained(scenario, seed, *arguments):
    """Train, and give what a table of results needs."""
    with tempfile.TemporaryDirectory() as run:
        doomq_json("train", scenario, "--seed", seed, "--out", run, "--no-report", *arguments)
        return summary(Path(run))


def summary(run):
    info = RunFolder(run).info()
    final = {"episodes": len(info["eval"]["episodes"]), "mean": info["eval"]["mean"], "std": info["eval"]["std"]}
    final["random"] = info["diagnosis"]["random"]["mean"]
    return {key: info[key] for key in ("seed", "steps", "seconds", "hardware", "search") if key in info} | final


def this_machine():
    return {"cpu": machine.processor(model=True), "cores": len(machine.allowed_cores()), "torch": version("torch")}


def record(name, result):
    """Print a result, and keep it under results/ with the machine that gave it."""
    text = json.dumps({"machine": this_machine(), **result}, indent=1)
    (RESULTS / f"{name}.json").write_text(text + "\n")
    print(text)
