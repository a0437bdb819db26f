"""One step at a time, for a caller that has a policy of its own."""

from typing import NamedTuple

import numpy as np

from doomq.env.env import Env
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
    scale: float
    screen: np.ndarray | None  # if it was asked for


def advance(workspace: Workspace, moment: Moment, action: Action | None, scale: float, screen: bool = False) -> Stepped:
    """Without an action, it starts the episode."""
    (env,) = workspace.envs
    if action is None or (env.seed, env.actions) != moment:
        env.reset(*moment)
    return _step(env, action, scale, screen)


def go_on(workspace: Workspace, seed: int, steps: int, action: Action, scale: float, screen: bool) -> Stepped | None:
    """As `advance`, without the cost of sending every earlier action. None from a new worker, which needs them."""
    (env,) = workspace.envs
    return _step(env, action, scale, screen) if (env.seed, len(env.actions)) == (seed, steps) else None


def _step(env: Env, action: Action | None, scale: float, screen: bool) -> Stepped:
    env.scale = scale
    reward = 0.0 if action is None else float(env.step(action))
    picture = np.concatenate(env.observer.pictures, 2).transpose(2, 0, 1)
    episode, shown = env.episode() if env.over else None, env.state.screen_buffer if screen else None
    return Stepped(picture, np.concatenate(env.observer.inputs), reward, env.terminal, episode, env.scale, shown)
