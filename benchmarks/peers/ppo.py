"""Stable-Baselines3 PPO, with the settings of ViZDoom's example."""

import copy
import time

from course import Doom, blueprint_of, race, training_seeds
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import DummyVecEnv

ENVIRONMENTS, ROLLOUT = 8, 128


class Snapshots(BaseCallback):
    """Keeps the weights every so many seconds, until the time is up."""

    def __init__(self, limit, every):
        super().__init__()
        self.limit, self.every, self.taken = limit, every, []

    def _on_training_start(self):
        self.started = time.perf_counter()

    def _on_rollout_start(self):
        seconds = time.perf_counter() - self.started
        if seconds >= self.every * (len(self.taken) + 1):
            self.taken.append((seconds, self.num_timesteps, copy.deepcopy(self.model.policy.state_dict())))

    def _on_step(self):
        return not self.taken or self.taken[-1][0] < self.limit


def train(scenario, seed, limit, every):
    started, blueprint = time.perf_counter(), blueprint_of(scenario)
    environments = DummyVecEnv([lambda n=n: Doom(blueprint, training_seeds(seed, n)) for n in range(ENVIRONMENTS)])
    model = PPO(
        "MultiInputPolicy", environments, n_steps=ROLLOUT, gamma=blueprint.recipe.discount, seed=seed, device="cpu"
    )
    snapshots = Snapshots(limit, every)
    model.learn(10**9, snapshots)
    environments.close()

    def policies():
        for seconds, steps, weights in snapshots.taken:
            model.policy.load_state_dict(weights)
            yield seconds, steps, lambda observation, _: model.predict(observation, deterministic=True)

    return snapshots.started - started, policies()


if __name__ == "__main__":
    race(train)
