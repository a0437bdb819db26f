"""Start-up, speed on one core and on all, where the time goes, and the bare engines' limit."""

import contextlib
import random
import subprocess
import tempfile
import time
from pathlib import Path

from common import DOOMQ, flags, record

from doomq import machine
from doomq.env.env import Env
from doomq.env.scenario import load_scenario
from doomq.store.folder import RunFolder
from doomq.training.plan import plan_run
from doomq.training.rig import rig_up

SCENARIO = "defend_the_center"
SECONDS = 12


def start_up():
    """From the command to its first finished steps."""
    with tempfile.TemporaryDirectory() as scratch:
        started, folder = time.perf_counter(), RunFolder(Path(scratch))
        command = [*DOOMQ, "train", SCENARIO, "--out", scratch, *flags({"steps": 200})]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            while not folder.read_metrics():
                time.sleep(0.02)
            process.terminate()
            return time.perf_counter() - started


def training(blueprint, cores, device="cpu", duration=SECONDS):
    with machine.pinned(cores), rig_up(blueprint, 0, device) as (trainer, _, _):
        while trainer.learner.updates < 10:
            trainer.play_round()
        trainer.time_spent.clear()
        steps, seconds = trainer.tally.steps, trainer.tally.seconds
        while trainer.tally.seconds < seconds + duration:
            trainer.play_round()
        steps, seconds = trainer.tally.steps - steps, trainer.tally.seconds - seconds
        return {"steps/s": steps / seconds, **{part: spent / seconds for part, spent in trainer.time_spent.items()}}


def bare_engines(blueprint):
    """Steps per second on one core with the recipe's engines taking turns, random buttons and no network."""
    with (
        tempfile.TemporaryDirectory() as scratch,
        contextlib.chdir(scratch),
        machine.pinned(machine.allowed_cores()[:1]),
    ):
        machine.never_preempt_on_wake()
        games = [Env(blueprint.env).engine.game for _ in range(blueprint.recipe.players)]
        started = time.perf_counter()
        for game in games * 300:
            if game.is_episode_finished():
                game.new_episode()
            game.get_state()
            game.make_action(random.choice(blueprint.architecture.spec.choices), blueprint.recipe.frame_skip)
        speed = 300 * len(games) / (time.perf_counter() - started)
        for game in games:
            game.close()
    return speed


if __name__ == "__main__":
    blueprint, cores = plan_run(load_scenario(SCENARIO), "fast", {}), machine.allowed_cores()
    result = {
        "start-up seconds": start_up(),
        "one core": training(blueprint, cores[:1]),
        "all cores": training(blueprint, cores),
    }
    result["speed-up"] = result["all cores"]["steps/s"] / result["one core"]["steps/s"]
    record("speed", result | {"bare engines' steps/s on one core": bare_engines(blueprint)})
