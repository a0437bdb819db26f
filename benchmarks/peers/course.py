"""What the peers share: an environment on doomq's own, and the search for their time to a score.

They get the `fast` recipe's engine settings, band of the screen, inputs, actions, training reward and discount.
"""

import itertools
import json
import math
import sys
from pathlib import Path
from statistics import fmean, median, stdev

import gymnasium
import numpy as np

from doomq import seeds
from doomq.env.env import Env
from doomq.env.scenario import load_scenario
from doomq.training.plan import plan_run

PICTURE = (128, 40)  # about the pixels of ViZDoom's example, 80×60; the peers' networks need at least 36 rows


def blueprint_of(scenario):
    return plan_run(load_scenario(scenario), "fast", {"picture": "{}x{}".format(*PICTURE), "teacher": "none"})


def training_seeds(seed, player):
    return (seeds.training_episode(seed, player, episode) for episode in itertools.count())


class Doom(gymnasium.Env):
    def __init__(self, blueprint, episode_seeds):
        self.player, self.episode_seeds = Env(blueprint.env), episode_seeds
        self.action_space = gymnasium.spaces.Discrete(len(self.player.spec.choices))
        screen = gymnasium.spaces.Box(0, 255, (3, *PICTURE[::-1]), np.uint8)
        inputs = gymnasium.spaces.Box(-np.inf, np.inf, (len(self.player.spec.inputs),))
        self.observation_space = gymnasium.spaces.Dict({"obs": screen, "inputs": inputs})

    def observe(self):
        return {"obs": self.player.observer.pictures[-1].transpose(2, 0, 1), "inputs": self.player.observer.inputs[-1]}

    def reset(self, seed=None, options=None):
        self.player.reset(next(self.episode_seeds))
        return self.observe(), {}

    def step(self, action):
        reward = self.player.step((int(action),))
        return self.observe(), reward, self.player.terminal, self.player.over and not self.player.terminal, {}

    def close(self):
        self.player.engine.game.close()


def score(environment, policy, goal):
    """The mean over the evaluation episodes and their count, given up once it is three standard errors short."""
    environment.episode_seeds, scores = iter(seeds.evaluation(0, goal["episodes"])), []
    for _ in range(goal["episodes"]):
        (observation, _), memory = environment.reset(), None
        while not environment.player.over:
            action, memory = policy(observation, memory)
            observation, *_ = environment.step(action)
        scores.append(environment.player.episode()[goal["measure"]])
        if len(scores) >= 6 and fmean(scores) + 3 * max(1, stdev(scores)) / len(scores) ** 0.5 < goal["target"]:
            break
    return fmean(scores), len(scores)


def race(train):
    """Take the goal from the command line, and write each seed's first arrival to result.json.

    `train(scenario, seed, limit, every)` gives its start-up seconds, and (seconds, steps, policy) in order of time.
    A seed that never arrives counts with its last snapshot's time, which can make the median a lower bound.
    """
    goal, tried, arrivals = json.loads(sys.argv[1]), [], []
    for seed in goal["seeds"]:
        start_up, snapshots = train(goal["cfg"], seed, goal["limit"], goal["every"])
        environment = Doom(blueprint_of(goal["cfg"]), None)
        for seconds, steps, policy in snapshots:
            mean, episodes = score(environment, policy, goal)
            tried.append({"seed": seed, "steps": steps, "seconds": seconds, "score": mean, "episodes": episodes})
            print(tried[-1], flush=True)
            if mean >= goal["target"]:
                break
        environment.close()
        arrivals.append((seconds, mean >= goal["target"]))
    middle = median(seconds for seconds, _ in arrivals)
    bound = middle < median(seconds if arrived else math.inf for seconds, arrived in arrivals)
    result = {"seconds": middle, "lower bound": bound, "start-up seconds": start_up}
    Path("result.json").write_text(json.dumps(result | {"tried": tried}))
