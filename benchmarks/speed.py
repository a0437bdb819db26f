"""Start-up, speed on one core and on all, where the time goes, and the limits that the engines and the trainer set."""

import contextlib
import random
import subprocess
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import stand_in
from common import DOOMQ, flags, record

from doomq import machine
from doomq.env.env import Env
from doomq.env.scenario import load_scenario
from doomq.store.folder import RunFolder
from doomq.training.launch import launched
from doomq.training.plan import plan_run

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


def training(blueprint, cores, device="cpu", duration=SECONDS, updates_first=10):
    with machine.pinned(cores), launched(blueprint, 0, device) as (trainer, _):
        while not trainer.stats.steps or trainer.learner.updates < updates_first:
            trainer.play_round()
        trainer.read_losses()
        trainer.time_spent.clear()
        steps, seconds = trainer.stats.steps, trainer.stats.seconds
        while trainer.stats.seconds < seconds + duration:
            trainer.play_round()
        trainer.read_losses()
        steps, seconds = trainer.stats.steps - steps, trainer.stats.seconds - seconds
        return {"steps/s": steps / seconds, **{part: spent / seconds for part, spent in trainer.time_spent.items()}}


def without_learning(blueprint, cores, device, duration, job=None):
    """Steps a second. `job` stands in for the workers' own. Without a GPU, a stand-in acts for them too."""
    recipe = blueprint.recipe.model_copy(update={"learning_starts": 10**9, "steps": 10**9})
    with contextlib.ExitStack() as patches:
        if job:
            patches.enter_context(mock.patch("doomq.training.sampler.collect", job))
        if device == "cpu":
            patches.enter_context(mock.patch("doomq.training.sampler.acts_on_device", return_value=True))
            patches.enter_context(mock.patch("doomq.training.sampler.BatchedPolicy", stand_in.Policy))
        return training(replace(blueprint, recipe=recipe), cores, device, duration, updates_first=0)["steps/s"]


def bare_engines(blueprint):
    """Steps per second on one core with the recipe's engines taking turns, random buttons and no network."""
    spec, rounds = blueprint.architecture.spec, 300
    presses = [
        spec.press(action) for action in np.random.default_rng(0).integers(spec.sizes, size=(99, len(spec.sizes)))
    ]
    with (
        tempfile.TemporaryDirectory() as scratch,
        contextlib.chdir(scratch),
        machine.pinned(machine.allowed_cores()[:1]),
    ):
        machine.never_preempt_on_wake()
        games = [Env(blueprint.env).engine.game for _ in range(blueprint.recipe.players)]
        started = time.perf_counter()
        for game in games * rounds:
            if game.is_episode_finished():
                game.new_episode()
            game.get_state()
            game.make_action(random.choice(presses), blueprint.recipe.frame_skip)
        speed = rounds * len(games) / (time.perf_counter() - started)
        for game in games:
            game.close()
    return speed


def limits_of_large(device, duration):
    """The trainer with workers that answer at once, and one real worker of 16 environments beside its bare engines."""
    scenario, cores = load_scenario(SCENARIO), machine.allowed_cores()
    whole = plan_run(scenario, "large", {"replay": 60_000})
    one = plan_run(scenario, "large", {"replay": 60_000, "players": 16})
    return {
        "the trainer alone": without_learning(whole, cores, device, duration, stand_in.collect),
        "one worker": without_learning(one, cores[:2], device, duration),
        "its bare engines": bare_engines(one),
    }


if __name__ == "__main__":
    blueprint, cores = plan_run(load_scenario(SCENARIO), "fast", {}), machine.allowed_cores()
    result = {
        "start-up seconds": start_up(),
        "one core": training(blueprint, cores[:1]),
        "all cores": training(blueprint, cores),
    }
    result["speed-up"] = result["all cores"]["steps/s"] / result["one core"]["steps/s"]
    result["bare engines' steps/s on one core"] = bare_engines(blueprint)
    record("speed", result | {"large": limits_of_large("cpu", 5)})
