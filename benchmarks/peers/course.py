"""What the peers share: an environment on doomq's own, which notes when each episode ends and what it scored.

They get the `fast` recipe's engine settings, band of the screen, inputs, actions and frame skip, and on a GPU its aids.
"""

import itertools
import json
import sys
import time
from pathlib import Path

import gymnasium
import numpy as np

from doomq import seeds
from doomq.env.env import Env
from doomq.env.scenario import load_scenario
from doomq.training.plan import plan_run

PICTURE = (128, 40)  # about the pixels of ViZDoom's example, 80×60; the peers' networks need at least 36 rows
CFG, SEED, SECONDS, FOLDER = sys.argv[1], int(sys.argv[2]), float(sys.argv[3]), Path(sys.argv[4])
ON_GPU = sys.argv[5] == "cuda"
STARTED = FOLDER / "started"  # a file, since the environments may be in other processes


def seconds():
    """Since the first step."""
    return time.time() - STARTED.stat().st_mtime if STARTED.exists() else 0.0


class Doom(gymnasium.Env):
    def __init__(self, player):
        settings = {"picture": "{}x{}".format(*PICTURE), "unaided": not ON_GPU, "teacher": "none"}
        self.env, self.has_stepped = Env(plan_run(load_scenario(CFG), "fast", settings).env), False
        self.episode_seeds = (seeds.training_episode(SEED, player, episode) for episode in itertools.count())
        self.action_space = gymnasium.spaces.MultiDiscrete(self.env.spec.sizes)
        screen = gymnasium.spaces.Box(0, 255, (self.env.spec.picture[2], *PICTURE[::-1]), np.uint8)
        inputs = gymnasium.spaces.Box(-np.inf, np.inf, (len(self.env.spec.inputs),))
        self.observation_space = gymnasium.spaces.Dict({"obs": screen, "inputs": inputs})

    def observe(self):
        return {"obs": self.env.observer.pictures[-1].transpose(2, 0, 1), "inputs": self.env.observer.inputs[-1]}

    def reset(self, seed=None, options=None):
        self.env.reset(next(self.episode_seeds))
        return self.observe(), {}

    def step(self, action):
        if not (self.has_stepped or STARTED.exists()):
            STARTED.touch()
        self.has_stepped, reward = True, self.env.step(tuple(np.ravel(action).astype(int).tolist()))
        if self.env.over:
            with (FOLDER / "episodes.jsonl").open("a") as file:
                print(json.dumps({"seconds": seconds(), **self.env.episode()}), file=file)
        return self.observe(), reward, self.env.terminal, self.env.over and not self.env.terminal, {}

    def close(self):
        self.env.engine.close()
