"""A run before it starts: everything resolved and checked, and nothing written."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from doomq import seeds
from doomq.build import Blueprint, build
from doomq.env.scenario import Scenario
from doomq.errors import InputError, unknown
from doomq.machine import memory_limit
from doomq.recipe import schedule
from doomq.recipe.loading import load_recipe
from doomq.recipe.settings import Recipe

DEVICES = ("auto", "cpu", "cuda")
MAX_REPLAY_BYTES = 1 << 40
_PROCESS_BYTES = 300 << 20
_ENGINE_BYTES = 30 << 20
# An engine step takes about as long as this many multiplications, and a learner's thread needs this many in an update
# to be worth its synchronisation.
_STEP_COST = 12_000_000
_THREAD_WORTH = 200_000_000


@dataclass(frozen=True)
class CorePlan:
    learner: Sequence[int]
    shares: Sequence[int]  # environments per worker; the workers take the last cores


def plan_run(scenario: Scenario, recipe: str | Path, settings: Mapping[str, Any], seed: int, device: str) -> Blueprint:
    seeds.check(seed)
    check_device(device)
    blueprint = build(scenario, load_recipe(recipe, scenario.bundled_name, settings))
    if blueprint.replay.bytes > MAX_REPLAY_BYTES:
        raise InputError(f"{_replay_estimate(blueprint)}, over the limit of {MAX_REPLAY_BYTES >> 40} TiB; lower replay")
    return blueprint


def check_device(device: str) -> None:
    if device not in DEVICES:
        raise unknown("device", device, DEVICES)


def check_memory(blueprint: Blueprint) -> None:
    if memory_needed(blueprint) > memory_limit():
        raise InputError(
            f"the run needs about {memory_needed(blueprint) / 1e9:,.1f} GB of memory and there is "
            f"{memory_limit() / 1e9:,.1f} GB ({_replay_estimate(blueprint)}); lower replay, picture, batch or a width"
        )


def memory_needed(blueprint: Blueprint) -> int:
    """An estimate for all processes together, with two workers."""
    recipe = blueprint.recipe
    weights = 4 * blueprint.architecture.parameters
    activations = 12 * _frames_per_update(recipe) * blueprint.architecture.activations
    processes = 3 * _PROCESS_BYTES + (recipe.players + 2) * _ENGINE_BYTES
    return blueprint.replay.bytes + 16 * weights + activations + processes


def describe(blueprint: Blueprint) -> dict[str, Any]:
    recipe = blueprint.recipe
    return {
        "steps": recipe.steps,
        "updates": schedule.updates_due(recipe, recipe.steps),
        "parameters": blueprint.architecture.parameters,
        "replay_bytes": blueprint.replay.bytes,
        "memory_bytes": memory_needed(blueprint),
        "scaled": recipe.scaled,
        "time_limit": blueprint.env.time_limit,
        "settings": recipe.model_dump(),
    }


def share_cores(blueprint: Blueprint, cores: Sequence[int], on_gpu: bool = False) -> CorePlan:
    """Split the cores by the recipe's arithmetic, never by a timing, so that the split repeats."""
    recipe = blueprint.recipe
    forward = blueprint.architecture.multiplications
    update = _frames_per_update(recipe) * forward * 3
    learning = float(update * recipe.updates_per_step)
    wanted = math.floor(len(cores) * learning / (learning + _STEP_COST + forward) + 0.2)
    threads = 1 if on_gpu else max(1, min(wanted, update // _THREAD_WORTH))
    workers = min(recipe.players, max(1, len(cores) - threads))
    return CorePlan(cores[:threads], [len(range(w, recipe.players, workers)) for w in range(workers)])


def _frames_per_update(recipe: Recipe) -> int:
    return recipe.batch * (recipe.burn_in + recipe.sequence + 1)


def _replay_estimate(blueprint: Blueprint) -> str:
    gigabytes = blueprint.replay.bytes / 1e9
    return f"a replay of {blueprint.recipe.replay:,} steps takes {gigabytes:,.1f} GB"
