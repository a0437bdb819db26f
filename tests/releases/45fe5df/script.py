"""A user's program, written against 45fe5df: every public name, argument, command, flag and JSON field."""

import json
import os
import subprocess
import sys
from pathlib import Path

import vizdoom

import doomq

MEASURES = {"return", "kills", "tics", "mean_health", "shots"}
PLAN = {"steps", "updates", "parameters", "replay_bytes", "memory_bytes", "scaled", "time_limit", "settings"}


def command(line):
    printed = subprocess.check_output([sys.executable, "-m", "doomq", *line.split()])
    return json.loads(printed) if "--json" in line else printed


def is_a_score(result):
    assert all(result[moment].keys() >= MEASURES for moment in ("mean", "std")) and "kills_per_shot" in result
    return result["episodes"][0].keys() >= MEASURES | {"seed"}


run = doomq.train(
    "basic", recipe="recipe.toml", settings={"dropout": 0.1, "shaping.HEALTH": 0.5}, steps=64, minutes=None,
    seed=1, device="cpu", out="mine", progress=False, report=False,
)  # fmt: skip
assert isinstance(run, doomq.Run) and (run.run, os.fspath(run), run.steps, run.updates) == (Path("mine"), "mine", 64, 2)
assert run.seconds > 0 and is_a_score(run.eval)
assert doomq.resume(run, steps=96, device="cpu", progress=False, report=False).updates == 4
assert is_a_score(doomq.evaluate(run, episodes=1, seed=3, scenario="basic", tics=20, epsilon=0.5, dropout=True))
assert issubclass(doomq.InputError, ValueError) and issubclass(doomq.RunError, RuntimeError)

agent, game = doomq.load("basic"), vizdoom.DoomGame()
assert isinstance(agent, doomq.Agent) and (agent.epsilon, agent.dropout) == (0, False)
game.load_config(f"{vizdoom.scenarios_path}/basic.cfg")
game.set_window_visible(False)
agent.configure(game)
game.init()
agent.reset(seed=0)
while not game.is_episode_finished():
    buttons = agent.act(game.get_state())
    assert type(buttons) is list and {type(button) for button in buttons} == {int} and agent.action_values.shape == (6,)
    game.make_action(buttons, agent.frame_skip)
assert game.get_total_reward() > 0
game.close()

assert command("train basic --recipe finished/recipe.toml --set last_action=none --dry-run --json").keys() >= PLAN
trained = command("train basic --recipe recipe.toml --steps 48 --seed 2 --device cpu --out cli --no-report --json")
assert trained.keys() >= {"run", "steps", "updates", "seconds", "eval"}
assert command("resume cli --steps 48 --device cpu --no-report --json") == trained
assert is_a_score(command("eval mine --episodes 1 --seed 1 --scenario basic --tics 9 --epsilon 0 --dropout --json"))
assert command("watch basic --seed 1 --out a.gif --json")["video"] == "a.gif"
study = command("sweep study.toml --out study --set seeds=[0] --only optimizer=adam --jobs 1 --dry-run --json")
assert study["study"] == "study" and study["runs"][0].keys() >= PLAN | {"run", "cell", "seed", "status", "error"}
command("report cli study --out page.html")
assert Path("page.html").exists() and command("list --json").keys() >= {"scenarios", "recipes", "agents", "studies"}
