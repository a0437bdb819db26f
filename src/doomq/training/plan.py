"""A run before it starts: everything resolved and checked, and nothing written."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from doomq import seeds
from doomq.env.actions import plan_layout, time_limit
from doomq.env.env import Rules
from doomq.env.scenario import Scenario
from doomq.errors import InputError, unknown
from doomq.machine import memory_limit
from doomq.network import size
from doomq.recipe import schedule
from doomq.recipe.loading import load_recipe
from doomq.recipe.settings import Recipe
from doomq.replay.ring import replay_bytes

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
    shares: Sequence[int]  # players per worker; the workers take the last cores


def make_rules(scenario: Scenario, recipe: Recipe) -> Rules:
    return Rules(scenario, recipe, plan_layout(recipe, scenario), time_limit(recipe, scenario))


def plan_run(scenario: Scenario, recipe: str | Path, settings: Mapping[str, Any], seed: int, device: str) -> Rules:
    seeds.check(seed)
    check_device(device)
    rules = make_rules(scenario, load_recipe(recipe, scenario.bundled_name, settings))
    if replay_bytes(rules.recipe, rules.layout.inputs) > MAX_REPLAY_BYTES:
        raise InputError(f"{_replay_estimate(rules)}, over the limit of {MAX_REPLAY_BYTES >> 40} TiB; lower replay")
    return rules


def check_device(device: str) -> None:
    if device not in DEVICES:
        raise unknown("device", device, DEVICES)


def check_memory(rules: Rules) -> None:
    if memory_needed(rules) > memory_limit():
        raise InputError(
            f"the run needs about {memory_needed(rules) / 1e9:,.1f} GB of memory and there is "
            f"{memory_limit() / 1e9:,.1f} GB ({_replay_estimate(rules)}); lower replay, picture, batch or the widths"
        )


def memory_needed(rules: Rules) -> int:
    """An estimate for all processes together, with two workers."""
    recipe = rules.recipe
    weights = 4 * size.parameters(recipe, rules.layout)
    maps = sum(
        math.prod(shape) * (layer[3] ** 2 if len(layer) > 3 else 1)
        for shape, layer in zip(recipe.feature_maps, recipe.convolutions, strict=True)
    )
    activations = 12 * _frames_per_update(recipe) * (recipe.frame_stack * math.prod(recipe.frame_shape) + maps)
    processes = 3 * _PROCESS_BYTES + (recipe.players + 2) * _ENGINE_BYTES
    return replay_bytes(recipe, rules.layout.inputs) + 16 * weights + activations + processes


def describe(rules: Rules) -> dict[str, Any]:
    recipe = rules.recipe
    return {
        "steps": recipe.steps,
        "updates": schedule.updates_due(recipe, recipe.steps),
        "parameters": size.parameters(recipe, rules.layout),
        "replay_bytes": replay_bytes(recipe, rules.layout.inputs),
        "memory_bytes": memory_needed(rules),
        "scaled": recipe.scaled,
        "time_limit": rules.time_limit,
        "settings": recipe.model_dump(),
    }


def share_cores(rules: Rules, cores: Sequence[int], on_gpu: bool = False) -> CorePlan:
    """Split the cores by the recipe's arithmetic, never by a timing, so that the split repeats."""
    recipe = rules.recipe
    forward = size.multiplications(recipe, rules.layout)
    update = _frames_per_update(recipe) * forward * 3
    learning = float(update * recipe.updates_per_step)
    wanted = math.floor(len(cores) * learning / (learning + _STEP_COST + forward) + 0.2)
    threads = 1 if on_gpu else max(1, min(wanted, update // _THREAD_WORTH))
    workers = min(recipe.players, max(1, len(cores) - threads))
    return CorePlan(cores[:threads], [len(range(w, recipe.players, workers)) for w in range(workers)])


def _frames_per_update(recipe: Recipe) -> int:
    return recipe.batch * (recipe.burn_in + recipe.sequence + 1)


def _replay_estimate(rules: Rules) -> str:
    gigabytes = replay_bytes(rules.recipe, rules.layout.inputs) / 1e9
    return f"a replay of {rules.recipe.replay:,} steps takes {gigabytes:,.1f} GB"
