"""Sample Factory's asynchronous PPO, sized for two cores. It needs a virtual environment of its own."""

import time
from pathlib import Path

import torch
from course import Doom, blueprint_of, race, training_seeds
from sample_factory.algo.runners.runner import AlgoObserver
from sample_factory.algo.utils.rl_utils import prepare_and_normalize_obs
from sample_factory.cfg.arguments import parse_full_cfg, parse_sf_args
from sample_factory.envs.env_utils import register_env
from sample_factory.model.actor_critic import create_actor_critic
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


class Timed(Doom):
    """Marks the end of start-up with a file, since it runs in another process."""

    mark = None

    def step(self, action):
        if self.mark:
            self.mark.touch()
            self.mark = None
        return super().step(action)


class Deadline(AlgoObserver):
    """Its own `train_for_seconds` has no effect in 2.1.1."""

    def __init__(self, mark, seconds):
        self.mark, self.seconds = mark, seconds

    def on_training_step(self, runner, _):
        if time.time() > self.mark.stat().st_mtime + self.seconds:
            runner.cfg.train_for_env_steps = 0


def make_environment(scenario, cfg, env_config, render_mode=None):
    environment = Timed(blueprint_of(scenario), training_seeds(cfg.seed, env_config.env_id if env_config else 0))
    environment.mark = Path(cfg.train_dir, cfg.experiment, "started")
    return environment


def train(scenario, seed, limit, every):
    folder, blueprint = Path(f"seed{seed}").resolve(), blueprint_of(scenario)
    own = {"env": scenario, "seed": seed, "gamma": blueprint.recipe.discount, "save_milestones_sec": every}
    own |= {"train_dir": folder.parent, "experiment": folder.name}
    flags = [f"--{key}={value}" for key, value in (SETTINGS | own).items()]
    cfg, launched = parse_full_cfg(parse_sf_args(flags)[0], flags), time.time()
    register_env(scenario, make_environment)
    cfg, runner = make_runner(cfg)
    runner.register_observer(Deadline(folder / "started", limit + every))
    runner.init()
    runner.run()
    started = (folder / "started").stat().st_mtime

    spaces = Doom(blueprint, None)
    network = create_actor_critic(cfg, spaces.observation_space, spaces.action_space).eval()
    spaces.close()

    @torch.no_grad()
    def policy(observation, memory):
        seen = prepare_and_normalize_obs(network, {key: array[None].copy() for key, array in observation.items()})
        outputs = network(seen, torch.zeros(1, cfg.rnn_size) if memory is None else memory)
        return outputs["action_logits"].argmax(), outputs["new_rnn_states"]

    def policies():
        for file in sorted(folder.glob("checkpoint_p0/milestones/*.pth")):
            saved = torch.load(file, weights_only=False)  # written a moment ago, by this process's learner
            network.load_state_dict(saved["model"])
            if saved["env_steps"]:
                yield file.stat().st_mtime - started, saved["env_steps"], policy

    return started - launched, policies()


if __name__ == "__main__":
    race(train)
