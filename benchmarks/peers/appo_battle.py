"""Sample Factory on Battle as it comes: its own environment, shaping and Doom settings, on every core and a GPU.

It needs the virtual environment of appo.txt. Other options go to Sample Factory.
"""

import argparse
import json
import os
import statistics
import tempfile
import time
from pathlib import Path

import torch
import vizdoom
from sample_factory.algo.runners.runner import AlgoObserver
from sample_factory.algo.utils.rl_utils import prepare_and_normalize_obs
from sample_factory.envs.create_env import create_env
from sample_factory.model.actor_critic import create_actor_critic
from sample_factory.train import make_runner
from sf_examples.vizdoom.train_vizdoom import parse_vizdoom_cfg, register_vizdoom_components

# Those of the Battle2 model that its makers published, beside its Doom defaults.
SETTINGS = {
    "env": "doom_battle",
    "env_frameskip": 4,
    "use_rnn": True,
    "num_workers": len(os.sched_getaffinity(0)),
    "num_envs_per_worker": 20,
    "batch_size": 2048,
    "wide_aspect_ratio": False,
    "decorrelate_experience_max_seconds": 1,
}


class Deadline(AlgoObserver):
    """The clock starts at its first update."""

    def __init__(self, seconds):
        self.seconds, self.started, self.ended = seconds, None, None

    def on_training_step(self, runner, _):
        self.started = self.started or time.time()
        if time.time() > self.started + self.seconds:
            self.ended, runner.cfg.train_for_env_steps = self.ended or time.time(), 0


@torch.no_grad()
def kills(cfg, weights, seed):
    """With its actions sampled, as it is evaluated by default."""
    torch.set_num_threads(1)
    register_vizdoom_components()
    env = create_env(cfg.env, cfg)
    network = create_actor_critic(cfg, env.observation_space, env.action_space).eval()
    network.load_state_dict(torch.load(weights, "cpu", weights_only=False)["model"])  # written a moment ago
    env.unwrapped.seed(seed)
    (observation, _), memory, over = env.reset(), torch.zeros(1, cfg.rnn_size), False
    while not over:
        seen = prepare_and_normalize_obs(network, {key: array[None].copy() for key, array in observation.items()})
        outputs = network(seen, memory)
        observation, _, *ends, _ = env.step(outputs["actions"][0].int().tolist())
        memory, over = outputs["new_rnn_states"], any(ends)
    count = env.unwrapped.game.get_game_variable(vizdoom.GameVariable.KILLCOUNT)
    env.close()
    return count


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, required=True)
    parser.add_argument("--episodes", type=int, default=48)
    options, more = parser.parse_known_args()
    register_vizdoom_components()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        flags = [f"--{key}={value}" for key, value in (SETTINGS | {"train_dir": scratch}).items()]
        cfg, runner = make_runner(parse_vizdoom_cfg([*flags, *more]))
        runner.register_observer(deadline := Deadline(options.seconds))
        runner.init()
        runner.run()
        weights = max(Path(scratch, cfg.experiment).glob("checkpoint_p0/checkpoint*"))
        steps = torch.load(weights, "cpu", weights_only=False)["env_steps"] // cfg.env_frameskip
        print(json.dumps({"steps": steps, "seconds": deadline.ended - deadline.started}), flush=True)
        with torch.multiprocessing.get_context("spawn").Pool(cfg.num_workers) as pool:
            scores = pool.starmap(kills, [(cfg, weights, seed) for seed in range(options.episodes)])
    print(json.dumps({"episodes": len(scores), "kills": statistics.fmean(scores), "std": statistics.pstdev(scores)}))
