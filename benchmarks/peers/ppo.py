"""Stable-Baselines3 PPO, with the settings of ViZDoom's example."""

import contextlib
import time

from course import Doom, blueprint_of, race, training_seeds
from stable_baselines3 import PPO
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import DummyVecEnv

ENVIRONMENTS, ROLLOUT = 8, 128


def train(scenario, seed, limit, every):
    started, blueprint = time.perf_counter(), blueprint_of(scenario)
    environments = DummyVecEnv([lambda n=n: Doom(blueprint, training_seeds(seed, n)) for n in range(ENVIRONMENTS)])
    model = PPO(
        "MultiInputPolicy", environments, n_steps=ROLLOUT, gamma=blueprint.recipe.discount, seed=seed, device="cpu"
    )
    model.set_logger(Logger(None, []))  # or else each `learn` makes a folder

    def policies():
        """The clock stands while a snapshot is scored, so training can end with the first that arrives."""
        seconds = 0
        with contextlib.closing(environments):
            for due in range(every, limit + every, every):
                while seconds < due:
                    began = time.perf_counter()
                    model.learn(ENVIRONMENTS * ROLLOUT, reset_num_timesteps=False)
                    seconds += time.perf_counter() - began
                yield seconds, model.num_timesteps, lambda seen, _: model.predict(seen, deterministic=True)

    return time.perf_counter() - started, policies()


if __name__ == "__main__":
    race(train)
