"""Loading and scoring trained agents."""

import logging
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from doomq import game, seeds
from doomq.arguments import real, whole
from doomq.env.config import EnvConfig
from doomq.env.scenario import load_scenario
from doomq.errors import InputError
from doomq.evaluation import record as recording
from doomq.evaluation.play import EvaluationOptions, play_episodes, summarise
from doomq.files import user_path
from doomq.machine import allowed_cores
from doomq.policy.agent import Agent
from doomq.policy.fast import Policy
from doomq.recipe.settings import MAX_TICS
from doomq.recipe.toml import flattened
from doomq.store.agent_file import StoredAgent, open_agent
from doomq.workers.pool import Pool

log = logging.getLogger("doomq")


def load(agent: str | Path, *, weights: str | int = "last", trust_code: bool = False) -> Agent:
    """The agent in a run's folder, or a shipped one by its scenario's name."""
    stored = open_agent(agent, trust_code, weights)
    if stored.origin["scenario"]["bundled"] or stored.folder.scenario_copy.is_dir():
        stored.scenario()  # warns if it has changed
    return Agent(
        Policy(stored.architecture).load(stored.weights),
        stored.view,
        stored.recipe.frame_skip,
        stored.recipe.test_epsilon,
    )


def evaluate(
    agent: str | Path,
    *,
    episodes: int = 100,
    seed: int = 0,
    scenario: str | Path | None = None,
    tics: int | None = None,
    epsilon: float | None = None,
    dropout: bool = False,
    settings: Mapping[str, Any] | None = None,
    weights: str | int = "last",
    record: str | Path | None = None,
    trust_code: bool = False,
) -> dict[str, Any]:
    """Play the episodes with seeds `seed`, `seed + 1`, ... and return what `doomq eval --json` prints."""
    episode_seeds = seeds.evaluation(seed, episodes)
    stored = open_agent(agent, trust_code, weights)
    if dropout and not stored.recipe.dropout:
        raise InputError("this agent was trained without dropout, so there is none to leave on")
    options = EvaluationOptions(
        stored.recipe.test_epsilon if epsilon is None else real("epsilon", epsilon, 0, 1), dropout
    )
    with pool_for(stored, scenario, tics, settings) as pool:
        if record is None:
            return summarise(play_episodes(pool, stored.weights, episode_seeds, options))
        if len(pool.configs) > 1:
            raise InputError("a folder holds recordings of one scenario; choose it with --scenario")
        recording.prepare(folder := user_path(record).absolute(), episode_seeds)
        job = partial(recording.record, folder=folder)
        return summarise(play_episodes(pool, stored.weights, episode_seeds, options, job=job))


def pool_for(stored: StoredAgent, *asked: Any) -> Pool:
    return Pool(games_for(stored, *asked), stored.architecture, allowed_cores())


def games_for(
    stored: StoredAgent,
    other: str | Path | None = None,
    tics: int | None = None,
    settings: Mapping[str, Any] | None = None,
) -> list[EnvConfig]:
    """One for each scenario that the agent was trained on, unless it is to play another."""
    scenarios = stored.scenarios() if other is None else [load_scenario(other)]
    if missing := stored.buttons_missing_in(scenario := scenarios[0]):
        raise InputError(f"the agent presses {', '.join(missing)}, which {scenario.name} does not offer")
    changes = dict(flattened(settings or {}, None))
    if tics is not None:
        if "time_limit" in changes:
            raise InputError("tics and the setting time_limit are the same limit; give one of them")
        changes["time_limit"] = whole("tics", tics, 1, MAX_TICS)
    recipes = [game.changed(stored.recipe, own, changes, is_own=other is None) for own in scenarios]
    envs = [game.build_env(recipe, own, stored.view) for recipe, own in zip(recipes, scenarios, strict=True)]
    for note in (note for env in envs for note in game.surprises(env)):
        log.warning("%s", note)
    return envs
