"""Sample Factory's asynchronous PPO, sized for two cores or a GPU. It needs a virtual environment of its own."""

import os

from course import FOLDER, ON_GPU, SECONDS, SEED, Doom, seconds
from gymnasium.spaces import Discrete, Tuple
from sample_factory.algo.runners.runner import AlgoObserver
from sample_factory.cfg.arguments import parse_full_cfg, parse_sf_args
from sample_factory.envs.env_utils import register_env
from sample_factory.train import make_runner

SETTINGS = {
    "device": "cpu",
    "num_workers": 2,
    "num_envs_per_worker": 4,
    "encoder_conv_architecture": "convnet_impala",
    "encoder_conv_mlp_layers": 256,
    "encoder_mlp_layers": 32,
    "rnn_size": 128,
    "rollout": 16,
    "recurrence": 16,
    "batch_size": 256,
    "learning_rate": 5e-4,
    "value_bootstrap": True,
    # From its own Doom example.
    "obs_scale": 255,
    "exploration_loss": "symmetric_kl",
    "exploration_loss_coeff": 0.001,
    "ppo_clip_value": 0.2,
    # These only wait at the start, to put many workers out of step.
    "decorrelate_experience_max_seconds": 0,
    "decorrelate_envs_on_one_worker": False,
}
if ON_GPU:
    SETTINGS |= {"device": "gpu", "num_workers": len(os.sched_getaffinity(0)), "num_envs_per_worker": 16}
    SETTINGS |= {"encoder_conv_mlp_layers": 512, "rnn_size": 256, "batch_size": 1024}


class Deadline(AlgoObserver):
    """Its own `train_for_seconds` has no effect in 2.1.1."""

    def on_training_step(self, runner, _):
        if seconds() > SECONDS:
            runner.cfg.train_for_env_steps = 0


def make_environment(name, cfg, env_config, render_mode=None):
    environment = Doom(env_config.env_id if env_config else 0)
    groups = [Discrete(size) for size in environment.action_space.nvec]
    environment.action_space = Tuple(groups) if groups[1:] else groups[0]
    return environment


if __name__ == "__main__":
    flags = [
        f"--{key}={value}" for key, value in (SETTINGS | {"env": "doom", "seed": SEED, "train_dir": FOLDER}).items()
    ]
    register_env("doom", make_environment)
    _, runner = make_runner(parse_full_cfg(parse_sf_args(flags)[0], flags))
    runner.register_observer(Deadline())
    runner.init()
    runner.run()
