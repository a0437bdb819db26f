import json
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest
import tomli_w
import torch

import doomq
from doomq.build import build
from doomq.env.scenario import load_scenario
from doomq.experience import Steps
from doomq.learning.learner import Learner
from doomq.learning.losses import td_targets
from doomq.learning.minibatch import Minibatch
from doomq.learning.replay import Replay
from doomq.network.architecture import StochasticMode
from doomq.network.model import build_network
from doomq.policy.exploration import advised_against, greedy
from doomq.recipe.loading import parse_overrides
from doomq.recipe.settings import Recipe
from doomq.store.checkpoint import read_arrays
from doomq.store.folder import RunFolder
from doomq.training.loop import Trainer
from doomq.training.plan import plan_run

DOOMQ = [sys.executable, "-m", "doomq"]

# Settings that make the `fast` recipe take a second or two on the real engine.
SMALL = {
    "players": 2, "chunk": 8, "epochs": 2, "replay": 200, "learning_starts": 32, "ratio": "1:16", "batch": 4,
    "picture": "32x8", "convolutions": [[4, 4, 4]], "dense": 16, "memory": 8, "test_episodes": 2, "eval_episodes": 3,
    "precision": "fp32", "search": 0,
}  # fmt: skip

CLEAN_CFG = """episode_timeout = 90
doom_scenario_path = arena.wad
living_reward = -2
available_buttons = { MOVE_LEFT MOVE_RIGHT ATTACK }
"""

# A user's file, whose layers draw random numbers, keep statistics, and are unknown to the fast acting path.
IDEA = """import torch
from torch import nn

import widths


class Encoder(nn.Module):
    def __init__(self, shape):
        super().__init__()
        first = nn.Conv2d(shape[0], widths.FILTERS, 4, 4)
        self.layers = nn.Sequential(first, nn.BatchNorm2d(widths.FILTERS), nn.GELU(), nn.Dropout(0.2))

    def forward(self, pictures):
        return self.layers(pictures).flatten(1)


class Guess(nn.Module):
    labels = ["POSITION_Y"]

    def __init__(self, features):
        super().__init__()
        self.head = nn.Linear(features, 1)

    def forward(self, batch, features):
        return (self.head(features + torch.randn_like(features))[..., 0] - batch.labels["POSITION_Y"] / 99).square()


class Restless:
    steps = 0

    def __call__(self, step):
        self.steps += 1
        return step.reward - self.steps + step.after["AMMO2"]
"""


def write_study(folder, settings=None, **keys):
    file = folder / "my study.toml"
    table = {"scenarios": ["basic"], "settings": SMALL | {"steps": 200} | (settings or {})} | keys
    file.write_bytes(b"\xef\xbb\xbf" + tomli_w.dumps(table).replace("\n", "\r\n").encode())
    return file


def planned(scenario, recipe="fast", **settings):
    return plan_run(load_scenario(scenario), recipe, settings)


def quietly(scenario, **options):
    return doomq.train(scenario, **{"progress": False, "report": False} | options)


def break_off(monkeypatch, at, scenario, **options):
    """A run that crashes once it has taken so many steps."""
    play_round = Trainer.play_round
    with monkeypatch.context() as crash, pytest.raises(ZeroDivisionError):
        crash.setattr(Trainer, "play_round", lambda self: play_round(self) if self.stats.steps < at else 1 / 0)
        quietly(scenario, **options)


def advised(spec, costs):
    """The action that presses least among those that a teacher's costs advise."""
    idleness = -np.count_nonzero(spec.choices, axis=1) - 99.0 * advised_against(costs[None], spec)
    return tuple(greedy(idleness, spec)[0].tolist())


def pressed_by(spec, action):
    return {name: value for name, value in zip(spec.buttons, spec.press(action), strict=True) if value}


def as_flags(settings):
    return [f"--set={key}={json.dumps(value)}" for key, value in settings.items()]


def run_doomq(*arguments, **options):
    return subprocess.run([*DOOMQ, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options)


def doomq_json(*arguments, **options):
    done = run_doomq(*arguments, "--json", **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.01)
    return result


def outcome(path):
    """All of a run that has to repeat: weights, metrics without timings, and score."""
    folder = RunFolder(path)
    weights = {name: array.tobytes() for name, array in read_arrays(folder.agent)[1].items()}
    return weights, [row | {"seconds": 0} for row in folder.read_metrics()], folder.info()["eval"]


# Tiny tasks without an engine: two actions, and a picture of eight grey pixels.
TOY = replace(load_scenario("basic"), buttons=("ATTACK",))


def toy(recipe):
    return build(TOY, recipe)


def toy_network(recipe):
    return build_network(toy(recipe).architecture)


def toy_recipe(**settings):
    toy = {"picture": "8x1", "grey": True, "convolutions": [[4, 1, 1]], "dense": 32, "players": 1, "chunk": 1}
    return Recipe(
        **toy | {"replay": 4000, "batch": 32, "discount": 0.9, "target_period": 20, "precision": "fp32"} | settings
    )


def toy_frame(state):
    return (255 * np.eye(8, dtype=np.uint8)[state]).reshape(1, 8, 1)


def toy_steps(recipe, episode, last_state=None):
    """`episode` is a list of (state, action, reward). It ends in a death, or in a timeout at `last_state`."""
    rows = episode + ([] if last_state is None else [(last_state, 0, 0)])
    records = np.zeros(len(rows), toy(recipe).replay.record)
    states, records["action"][:, 0], records["reward"] = zip(*rows, strict=True)
    records["index"] = range(len(rows))
    records["acted"][: len(episode)] = True
    records["terminal"][-1] = last_state is None
    return Steps(np.array([toy_frame(state) for state in states]), records)


def toy_replay(recipe, episodes):
    replay = Replay(toy(recipe).replay)
    for episode in episodes:
        replay.add(episode, 0)
    return replay


def some_batch(recipe, seed=0):
    rng = np.random.default_rng(seed)
    episodes = [[(rng.integers(8), rng.integers(2), rng.normal()) for _ in range(n)] for n in (2, 9, 1, 12, 3)]
    return toy_replay(recipe, [toy_steps(recipe, episode) for episode in episodes]).sample(rng)


def toy_learner(recipe, device="cpu"):
    return Learner(toy_network(recipe), toy(recipe).learner, torch.device(device))


def targets_of(learner, batch, seed=0):
    data = {name: torch.as_tensor(array) for name, array in batch._asdict().items()}
    mode = StochasticMode(torch.Generator().manual_seed(seed), dropout=True, noise=True)
    return td_targets(Minibatch(data, learner.network, learner.target, learner._config, mode, bf16=False))


def toy_values(network, states):
    """Action values along one episode's states."""
    frames = torch.from_numpy(np.array([toy_frame(state) for state in states]))[:, None, None]
    first = torch.zeros(len(states), 1, dtype=torch.bool)
    with torch.no_grad():
        outputs, _ = network(
            frames, torch.zeros(len(states), 1, 0), first, torch.zeros(1, network.architecture.state_size)
        )
    return network.action_values(outputs)[:, 0].numpy()


def dry(study, *overrides, **options):
    return doomq.sweep(study, settings=parse_overrides(overrides), dry_run=True, **options).runs
