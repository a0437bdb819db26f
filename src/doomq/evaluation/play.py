"""Whole episodes in a pool's workers, and their summary."""

import logging
from collections.abc import Callable, Sequence
from statistics import fmean, pstdev
from typing import Any, NamedTuple

import numpy as np

from doomq.env.env import EpisodeLost
from doomq.env.score import MEASURES
from doomq.errors import RunError
from doomq.experience import Episode, Weights
from doomq.policy.agent import Agent
from doomq.spec import Action
from doomq.workers.pool import Job, Pool
from doomq.workers.workspace import Workspace

log = logging.getLogger("doomq")


class EvaluationOptions(NamedTuple):
    epsilon: float
    dropout: bool = False


class Playthrough(NamedTuple):
    episode: Episode
    actions: list[Action]
    rewards: list[float]  # the scenario's own, unless shaped ones were asked for
    values: np.ndarray  # [steps, choices]


def play(
    workspace: Workspace,
    seed: int,
    options: EvaluationOptions,
    before_step: Callable[[np.ndarray], None] = lambda _: None,
    shaped: bool = False,
) -> Playthrough:
    """`before_step` gets the agent's memory."""
    env, config = workspace.spare, workspace.config
    agent = Agent(workspace.policy, config.view, config.frame_skip, *options)
    agent.reset(seed)
    env.reset(seed, shaped=shaped)
    rewards, values = [], []
    while not env.over:
        before_step(agent._memory)
        rewards.append(env.step(agent._choose(env.observer)))
        values.append(agent.action_values)
    return Playthrough(env.episode(), env.actions, rewards, np.array(values))


def score(workspace: Workspace, seed: int, options: EvaluationOptions) -> Episode:
    return play(workspace, seed, options).episode


def _unless_lost(workspace: Workspace, job: Job[..., Episode], seed: int, options: EvaluationOptions) -> Episode | None:
    try:
        return job(workspace, seed, options)
    except EpisodeLost as lost:
        log.warning("%s; dropping it", lost)
        return None


def play_episodes(
    pool: Pool,
    weights: Weights,
    seeds: Sequence[int],
    options: EvaluationOptions,
    check: Callable[[], None] = lambda: None,
    job: Job[..., Episode] = score,
) -> list[Episode]:
    """Those that could be played to their end, on each of the pool's scenarios."""
    episodes = []
    for game, config in enumerate(pool.configs):
        played = dict(pool.map(_unless_lost, [(job, seed, options) for seed in seeds], weights, check, game=game))
        named = {"scenario": config.scenario.name} if len(pool.configs) > 1 else {}
        episodes += [episode | named for index in sorted(played) if (episode := played[index])]
    return episodes


def summarise(episodes: list[Episode]) -> dict[str, Any]:
    """Of them all and, under `scenarios`, of each scenario's if there are several."""
    if not episodes:
        raise RunError("every episode killed its engine twice, so there is no score")
    measures = [*MEASURES, *filter(str.isupper, episodes[0])]  # a game variable can be one
    mean = {name: fmean(episode[name] for episode in episodes) for name in measures}
    summary: dict[str, Any] = {
        "episodes": episodes,
        "mean": mean,
        "std": {name: pstdev(float(episode[name]) for episode in episodes) for name in measures},
        "kills_per_shot": mean["kills"] / mean["shots"] if mean["shots"] else None,
    }
    if len(names := dict.fromkeys(episode.get("scenario") for episode in episodes)) > 1:
        summary["scenarios"] = {name: summarise([own for own in episodes if own["scenario"] == name]) for name in names}
    return summary
