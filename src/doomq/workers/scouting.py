"""A worker's jobs in the search for a rare goal."""

import math

import numpy as np

from doomq.env import scout, survey
from doomq.env.guide import Route
from doomq.env.landmarks import Line
from doomq.env.rehearsal import Rehearsal
from doomq.workers.workspace import Workspace


def pays_on_the_way(workspace: Workspace, seed: int, steps: int) -> bool:
    """Whether random play earns or loses anything but the living reward, before its episodes' last steps."""
    env, rng = workspace.spare, np.random.default_rng(seed)
    living = workspace.config.scenario.rules["living_reward"] * workspace.config.frame_skip
    for step in range(steps):
        if env.over or not step:
            env.reset(seed + step, shaped=False)
        reward = env.step(tuple(rng.integers(env.spec.sizes).tolist()))
        if not env.over and not math.isclose(reward, living, abs_tol=1e-6):
            return True
    return False


def excursion(workspace: Workspace, departure: scout.Departure) -> scout.Trail:
    return workspace.scout(departure.map).go(departure)


def rehearse(workspace: Workspace, map_name: str, route: Route, episodes: list[int]) -> list[Rehearsal]:
    return [workspace.scout(map_name).rehearse(route, episode) for episode in episodes]


def walls(workspace: Workspace, map_name: str) -> list[Line]:
    return survey.walls(workspace.config, map_name)
