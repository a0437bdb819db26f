"""One step at a time, for a caller that has a policy of its own."""

from typing import NamedTuple

import numpy as np

from doomq.experience import Episode
from doomq.spec import Action
from doomq.workers.workspace import Workspace


class Moment(NamedTuple):
    """All that a new worker needs to take over."""

    seed: int
    actions: list[Action]


class Stepped(NamedTuple):
    picture: np.ndarray  # [channels of the whole stack, H, W]
    inputs: np.ndarray
    reward: float
    terminal: bool
    episode: Episode | None  # once it is over
    stake: float


def advance(workspace: Workspace, moment: Moment, action: Action | None, stake: float) -> Stepped:
    """Without an action, it starts the episode."""
    (env,) = workspace.envs
    if action is None or (env.seed, env.actions) != moment:
        env.reset(*moment)
    env.stake = stake
    reward = 0.0 if action is None else float(env.step(action))
    picture = np.concatenate(env.observer.pictures, 2).transpose(2, 0, 1)
    episode = env.episode() if env.over else None
    return Stepped(picture, np.concatenate(env.observer.inputs), reward, env.terminal, episode, env.stake)
