"""Another library's agent on doomq's observations, actions and shaping. It needs `pip install stable-baselines3`."""

from stable_baselines3 import PPO

import doomq

with doomq.make_env("defend_the_center") as env:
    model = PPO("MultiInputPolicy", env, n_steps=256, gamma=0.85, seed=0).learn(total_timesteps=40_000)
    observation, info = env.reset(seed=0)
    while "score" not in info:
        observation, *_, info = env.step(model.predict(observation, deterministic=True)[0])
print("kills:", info["score"]["kills"])
