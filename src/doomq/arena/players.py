"""Who plays, and which game."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain, count
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from doomq import game
from doomq.arena import process
from doomq.build import build_view
from doomq.env.config import EnvConfig
from doomq.env.scenario import Scenario, load_scenario
from doomq.errors import InputError, RunError
from doomq.files import user_path
from doomq.plugins.part import PartError
from doomq.policy.agent import Agent
from doomq.policy.fast import Policy
from doomq.recipe.loading import load_recipe
from doomq.recipe.toml import flattened
from doomq.store.agent_file import StoredAgent, open_agent


def game_of(source: str, settings: Mapping[str, Any], against_agents: bool) -> EnvConfig:
    """The game that a default run is scored on. Against agents, it has bots only if they are asked for."""
    scenario, changes = load_scenario(source), flattened(settings, None)
    if against_agents and "measure" in changes:
        raise InputError("a match between players is always for frags, so measure cannot be set")
    recipe = game.changed(load_recipe("fast", scenario.name if scenario.bundled else None), scenario, changes, True)
    config = game.build_env(game.settled(recipe, scenario, changes), scenario, build_view(recipe, scenario.buttons, []))
    if against_agents and not changes.get("bots"):
        return replace(config, stages=[config.stages[-1]._replace(bots=0)])
    return config


def names_of(sources: Sequence[str]) -> list[str]:
    """As they were given, with a number after any repeat."""
    names: list[str] = []
    for source in sources:
        names.append(next(name for name in chain([source], (f"{source} ({n})" for n in count(2))) if name not in names))
    return names


def enter(source: str, scenario: Scenario, trust_code: bool) -> StoredAgent:
    """Any code of the agent's own runs in another process. If it crashes or hangs there, this raises Forfeit."""
    try:
        stored = open_agent(source)
    except InputError as error:
        if not (trust_code and user_path(source).exists()):
            raise InputError(str(error) if source in str(error) else f"{source}: {error}") from None
        stored = process.run(_open_with_code, str(user_path(source).absolute()))
    pressed = dict(zip(stored.view.buttons, np.any(stored.view.spec.choices, 0), strict=True))
    if missing := [button for button in stored.buttons_missing_in(scenario) if pressed[button]]:
        raise InputError(f"{source} presses {', '.join(missing)}, which {scenario.name} does not offer")
    return stored


def awaken(stored: StoredAgent, seed: int) -> Agent:
    policy = Policy(stored.architecture).load(stored.weights)
    agent = Agent(policy, stored.view, stored.recipe.frame_skip, stored.recipe.test_epsilon)
    agent.reset(seed)
    return agent


def _open_with_code(channel: Connection, source: str) -> StoredAgent:
    channel.send(process.Turn(0, 0))
    try:
        return open_agent(source, trust_code=True)
    except InputError as error:
        raise RunError(str(error)) if isinstance(error.__context__, PartError) else error from None
