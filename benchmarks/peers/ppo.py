"""Stable-Baselines3 PPO, with the settings of ViZDoom's example, but rewards normalised in place of its fixed scale."""

from course import SECONDS, SEED, Doom, seconds
from stable_baselines3 import PPO
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

ENVIRONMENTS, ROLLOUT = 8, 128

if __name__ == "__main__":
    environments = VecNormalize(DummyVecEnv([lambda n=n: Doom(n) for n in range(ENVIRONMENTS)]), norm_obs=False)
    model = PPO("MultiInputPolicy", environments, n_steps=ROLLOUT, seed=SEED, device="cpu")
    model.set_logger(Logger(None, []))  # or else `learn` makes a folder
    model.learn(10**9, lambda *_: seconds() < SECONDS)
    environments.close()
