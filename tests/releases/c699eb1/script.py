"""A user's program, written against c699eb1: the public names, arguments and commands that it added."""

import json
import subprocess
import sys

import idea
import torch

import doomq


def command(line):
    printed = subprocess.check_output([sys.executable, "-m", "doomq", *line.split()])
    return json.loads(printed) if "--json" in line else printed


rows = []
parts = {"encoder": idea.Encoder, "losses": ["idea.py:Guess", "enemy"], "reward": idea.thrifty}
run = doomq.train(
    "basic", recipe="recipe.toml", settings=parts, steps=64, out="mine", callback=rows.append, report=False
)
assert {row["kind"] for row in rows} >= {"progress", "test"}
assert doomq.resume(run, steps=96, report=False, trust_code=True, callback=rows.append).steps == 96
score = doomq.evaluate(run, episodes=1, settings={"skill": 1}, weights="best", record="kept", trust_code=True)
assert score["mean"].keys() >= {"hits", "frags", "deaths", "bot_frags", "won", "died", "exit"}
assert isinstance(doomq.load("basic", weights="last").module(), torch.nn.Module)
assert [row["steps"] for row in doomq.table("study", "runs")] == [160, 160]
assert len(doomq.sweep("study.toml", out="study", dry_run=True, progress=False).runs) == 2

shaped = {"shaping_rise": {"HEALTH": 1}, "shaping_fall": {"AMMO2": -1}, "death_reward": -1, "hints": {}}
env = doomq.make_env("basic", recipe="fast", settings=shaped)
assert env.reset(seed=1)[0].keys() == {"picture", "inputs"} and len(env.step(0)) == 5
env.close()

assert command("train basic --init basic --steps 32 --set eval_episodes=1 --out warm --no-report --json")["steps"] == 32
assert command("train deathmatch --set errands=false --set search=0 --dry-run --json")["settings"]["errands"] is False
assert command("compare basic warm --episodes 2 --json").keys() >= {"a", "b", "difference", "interval", "verdict"}
command("export basic --out basic.onnx")
