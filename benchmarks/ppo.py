"""The peer: Stable-Baselines3 PPO with the settings of ViZDoom's example, given our variables, shaping and discount.

It plays through doomq's own Player, so it has the same engine settings, inputs and rewards, and the same crop.
"""

import copy
import time
from dataclasses import replace

import gymnasium
import numpy as np
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import DummyVecEnv

from doomq import seeds
from doomq.game.player import Player

ENVIRONMENTS, ROLLOUT = 8, 128
PICTURE = (128, 40)  # about the example's 80×60 in pixels; its network needs at least 36 rows


class Doom(gymnasium.Env):
    def __init__(self, rules, episode_seeds):
        plain = {"picture": "{}x{}".format(*PICTURE), "convolutions": [[1, 1, 1]]}  # frames without folded patches
        self.player = Player(replace(rules, recipe=rules.recipe.model_copy(update=plain)))
        self.episode_seeds = episode_seeds
        self.action_space = gymnasium.spaces.Discrete(len(rules.layout.actions))
        screen = gymnasium.spaces.Box(0, 255, (*PICTURE[::-1], 3), np.uint8)
        inputs = gymnasium.spaces.Box(-np.inf, np.inf, (rules.layout.inputs,))
        self.observation_space = gymnasium.spaces.Dict({"screen": screen, "inputs": inputs})

    def observe(self):
        return {"screen": self.player.senses.frames[-1], "inputs": self.player.senses.inputs[-1]}

    def reset(self, seed=None, options=None):
        self.player.begin(next(self.episode_seeds))
        return self.observe(), {}

    def step(self, action):
        reward = self.player.step(int(action))
        return self.observe(), reward, self.player.terminal, self.player.over and not self.player.terminal, {}

    def close(self):
        self.player.engine.game.close()


class Snapshots(BaseCallback):
    """Keeps the weights after every update, with the training time so far, until the time is up."""

    def __init__(self, limit):
        super().__init__()
        self.limit, self.taken = limit, []

    def _on_training_start(self):
        self.started = time.perf_counter()

    def _on_rollout_start(self):
        self.taken.append(
            (time.perf_counter() - self.started, self.num_timesteps, copy.deepcopy(self.model.policy.state_dict()))
        )

    def _on_step(self):
        return self.taken[-1][0] < self.limit


def train(rules, seed, limit):
    """The model, its start-up seconds, and its snapshots as (seconds, steps, weights)."""
    started = time.perf_counter()
    starts = [seeds.training_episode(seed, player, 0) for player in range(ENVIRONMENTS)]
    environments = DummyVecEnv([lambda start=start: Doom(rules, iter(range(start, 2**32))) for start in starts])
    model = PPO("MultiInputPolicy", environments, n_steps=ROLLOUT, gamma=rules.recipe.discount, seed=seed, device="cpu")
    snapshots = Snapshots(limit)
    model.learn(10**9, snapshots)
    environments.close()
    return model, snapshots.started - started, snapshots.taken


def kills(model, environment, episodes):
    """Kills in each evaluation episode, with the most likely action, as doomq is tested with its best one."""
    environment.episode_seeds = iter(seeds.evaluation(0, episodes))
    for _ in range(episodes):
        observation, _ = environment.reset()
        while not environment.player.over:
            observation, *_ = environment.step(model.predict(observation, deterministic=True)[0])
        yield environment.player.episode()["kills"]
