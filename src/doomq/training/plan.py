"""A run before it starts: everything resolved and checked, and nothing written."""

import logging
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from doomq import game
from doomq.build import Blueprint, build
from doomq.env import audio
from doomq.env.names import checked
from doomq.env.scenario import Scenario
from doomq.env.unused import unused_lines
from doomq.errors import InputError, unknown
from doomq.machine import allowed_cores, memory_limit
from doomq.plugins.capture import anchored, capture
from doomq.plugins.code import is_importing
from doomq.recipe import schedule
from doomq.recipe.loading import Layer, merge, read_layers, validate
from doomq.recipe.settings import Recipe
from doomq.recipe.toml import flattened
from doomq.recipe.unused import unused_settings
from doomq.store.agent_file import StoredAgent
from doomq.training.balance import round_length, shares_with
from doomq.training.stored import with_teacher
from doomq.training.warm_start import inherits_recipe, warm_layers, warm_start

log = logging.getLogger("doomq")
DEVICES = ("auto", "cpu", "cuda")
MAX_REPLAY_BYTES = 1 << 40
_UNAIDED = {
    "teacher": "none", "demonstrations": "", "search": 0, "hints": {}, "shaping": {}, "shaping_rise": {},
    "shaping_fall": {}, "death_reward": 0, "scenario_reward": 1, "reward_ceiling": "none", "reward": [],
    "curriculum": [], "navigator": False, "sight": False,
}  # fmt: skip
# Recordings have a view on every button. Where reward is rare, only a heavy loss and a wide gap keep what was copied.
_FROM_RECORDINGS = {"teacher": "none", "search": 0, "teacher_loss": 50, "action_gap": 0.5, "weight_decay": 0}
_PROCESS_BYTES = 300 << 20
_ENGINE_BYTES = 30 << 20
# An engine step takes about as long as this many multiplications, and a learner's thread needs this many in an update
# to be worth its synchronisation.
_STEP_COST = 12_000_000
_THREAD_WORTH = 200_000_000
_BOT_COST, _SIGHT_COST = 3_000_000, 7_000_000  # a step
_UPDATE_OVERHEAD = 130_000_000
_COMPILED = 0.4  # of an update's time in torch


@dataclass(frozen=True)
class CorePlan:
    learner: Sequence[int]
    shares: Sequence[int]  # environments per worker; the workers take the last cores


def plan_run(
    scenario: Scenario,
    recipe: str | Path | None,
    settings: Mapping[str, Any],
    init: StoredAgent | None = None,
    others: Sequence[Scenario] = (),
) -> Blueprint:
    """A new run. Some of these refusals are later than runs that are stored, and those still have to open."""
    if is_importing():
        raise InputError("this file starts a run when it is imported; put that under `if __name__ == '__main__':`")
    _check_alike(scenario, others)
    layers = layers_for(scenario, recipe or "fast", settings)
    for other in others:  # only the sections that suit them all
        shared = {layer.section for layer in layers_for(other, recipe or "fast", settings)}
        layers = [layer for layer in layers if layer.section in shared]
    inherited = bool(init and inherits_recipe(init, scenario, recipe))
    if init:
        layers = warm_layers(init, scenario, layers, recipe)
    merged, origins = merge([*map(_anchored, layers), Layer(settings)])
    chosen = [name for name, layer in origins.items() if layer.chosen]
    if unaided := validate({"unaided": merged.get("unaided", False)}, origins).unaided:
        merged |= {name: value for name, value in _UNAIDED.items() if name not in chosen}
        if "losses" not in chosen:
            merged["losses"] = [loss for loss in merged.get("losses", []) if loss != "enemy"]
    merged, code = capture(merged)
    merged |= {name: value for name, value in _giving_way(merged, chosen).items() if name not in chosen}
    usual = Recipe.model_fields["players"].default
    if others and "players" not in chosen:  # as many for each, and at least one with a teacher and one without
        merged["players"] = max(2, math.ceil(merged.get("players", usual) / (1 + len(others)))) * (1 + len(others))
    elif "players" not in chosen and merged.get("players", 0) > usual:
        alone = validate(merged | {"players": 1}, origins)
        if alone.replay < merged["players"] * alone.least_replay_per_player:
            del merged["players"]
    resolved = validate(merged, origins)
    if resolved.is_shaped and "potential" not in chosen:  # shaping says what the variables are worth
        resolved = validate(merged := merged | {"potential": 0}, origins)
    if "audio" in resolved.buffers and not audio.is_available():
        if "buffers" in chosen or init:
            raise InputError(audio.MISSING)
        log.warning(audio.MISSING)
        resolved = validate(merged | {"buffers": []}, origins)
    resolved, *theirs = (game.settled(resolved, own, chosen) for own in (scenario, *others))
    if any(own != resolved for own in theirs):
        raise InputError("these scenarios do not suit the same count of bots; set bots and curriculum for them all")
    if others and resolved.measure == "auto":  # one measure for them all
        measures = {game.build_env(resolved, own, None).measure for own in (scenario, *others)}  # type: ignore[arg-type]
        resolved = resolved if len(measures) == 1 else resolved.model_copy(update={"measure": "return"})
    blueprint = build(scenario, resolved, code, others)
    if unaided:
        _refuse_aids(blueprint)
    blueprint = with_teacher(blueprint, resolved.teaching_agent, resolved.demonstrations)
    _refuse_hopeless(blueprint)
    notes = list(unused_settings(resolved, chosen, bool(blueprint.env.view.variables)))
    notes += dict.fromkeys(note for env in blueprint.envs for note in (*game.surprises(env), *unused_lines(env)))
    if resolved.search and "search" not in blueprint.aids:
        why = "needs a player who walks, without bots or pay for staying alive"
        notes += [
            f"{name} has no effect, because a search {why}" for name in ("search", "route_reward") if name in chosen
        ]
    if resolved.teacher != "none" and "teacher" not in blueprint.aids:
        why = "our teacher needs a route to follow, or a player who can attack and an engine that shows labels"
        notes += [
            f"{name} has no effect, because {why}" for name in ("teacher", "teacher_loss", "errands") if name in chosen
        ]
    return replace(
        blueprint,
        notes=notes,
        chosen=chosen,
        tuned=None if inherited else next((layer.section for layer in reversed(layers) if layer.section), ""),
        start=warm_start(init, blueprint) if init else None,
    )


def _giving_way(settings: Mapping[str, Any], chosen: Sequence[str]) -> dict[str, Any]:
    """The changes to a named recipe's values where they would defeat the user's, which are `chosen`."""
    changes: dict[str, Any] = {}
    own_head, indexed = ":" in str(settings.get("head")), str(settings.get("last_action")).lower() == "index"
    if own_head or indexed or any(settings.get(name) for name in ("encoder", "core", "navigator")):
        changes["mirror"] = False
    if (
        settings.get("encoder")
        or settings.get("grey")
        or str(settings.get("resolution", "160x120")).lower() != "160x120"
    ):
        changes["sight"] = False
    if own_head:
        changes["dueling"] = False
    if ":" in str(settings.get("optimizer")):
        changes["weight_decay"] = 0
    if settings.get("temporal_difference") is False:
        changes["prioritized"] = False
    if "discount" in chosen:
        changes["anneal_from"] = 0
    if "bots" in chosen:
        changes["curriculum"] = []
    if {"buttons", "extra_buttons"} & set(chosen):
        changes["left_alone"] = []
    if settings.get("demonstrations"):
        changes |= _FROM_RECORDINGS
    return changes


def _check_alike(scenario: Scenario, others: Sequence[Scenario]) -> None:
    for at, other in enumerate(others):
        if odd := sorted({*scenario.buttons} ^ {*other.buttons}):
            raise InputError(
                f"one agent needs the same buttons, and {scenario.name} and {other.name} differ in {', '.join(odd)}"
            )
        if other.name in [own.name for own in (scenario, *others[:at])]:
            raise InputError(
                f"two of the scenarios are called {other.name}, and each gets its score by name; rename one"
            )


def _refuse_aids(blueprint: Blueprint) -> None:
    given = [name for name, value in _UNAIDED.items() if getattr(blueprint.recipe, name) != value]
    if given or blueprint.aids:
        raise InputError(
            f"unaided turns every aid off, and {' and '.join(given) or 'a part with labels'} would give one"
        )


def layers_for(scenario: Scenario, recipe: str | Path, settings: Mapping[str, Any]) -> list[Layer]:
    """With the sections for the game that is played, which the layers themselves have a say in."""
    layers = read_layers(recipe, scenario.sections(scenario.is_deathmatch(scenario.map)))
    merged, origins = merge([*layers, Layer(settings)])
    asked = validate({key: merged[key] for key in game.GAME_SETTINGS if key in merged}, origins)
    bots = game.bots_of(asked, scenario, [name for name, layer in origins.items() if layer.chosen])
    return read_layers(recipe, scenario.sections(bots > 0))


def _anchored(layer: Layer) -> Layer:
    folder = layer.path.parent if layer.path else Path()
    return layer._replace(settings=anchored(flattened(layer.settings, layer.path), folder))


def _refuse_hopeless(blueprint: Blueprint) -> None:
    recipe, longest = blueprint.recipe, blueprint.replay.longest_episode
    checked("game variable", recipe.fixed_point)
    for wrong, why in [
        (blueprint.replay.bytes > MAX_REPLAY_BYTES, f"{_replay_estimate(blueprint)}, over the limit of 1 TiB"),
        (
            not recipe.padding and longest < recipe.burn_in + recipe.sequence,
            f"episodes have at most {longest} steps, so with padding=false no burn_in and sequence fit in one",
        ),
        (
            blueprint.scenario.turns_on("viz_nocheat") and {*recipe.buffers} - {"audio"},
            "the scenario's viz_nocheat withholds depth, labels and the automap; take them out of buffers",
        ),
        (recipe.players < len(blueprint.envs), f"{len(blueprint.envs)} scenarios need at least as many players"),
        (recipe.demonstrations and len(blueprint.envs) > 1, "demonstrations are of one scenario, not of several"),
        (recipe.mirror and recipe.last_action == "index", "mirror needs last_action one_hot or none, not index"),
        (any(not name.startswith("USER") for name in recipe.fixed_point), "only USER variables can be fixed_point"),
        (any(ord(letter) < 32 for letter in recipe.name), f"name {recipe.name!r} holds a control character"),
        (re.search("[\ud800-\udfff]", recipe.name + recipe.about), "name and about must be UTF-8 text"),
    ]:  # fmt: skip
        if wrong:
            raise InputError(why)


def warnings_for(blueprint: Blueprint) -> list[str]:
    recipe, start, warnings = blueprint.recipe, blueprint.start, list(blueprint.notes)
    if start and start.fresh:
        warnings.append(f"of {start.source}, {', '.join(start.taken)} fit; {', '.join(start.fresh)} start afresh")
    if not schedule.updates_due(recipe, recipe.steps):
        why = f"learning starts at step {recipe.learning_starts:,}, with ratio {recipe.ratio}"
        warnings.append(f"{recipe.steps:,} steps make no update, so the agent will learn nothing: {why}")
    return warnings


def checked_device(device: Any) -> str:
    if str(device) not in DEVICES:
        raise unknown("device", str(device), DEVICES)
    return str(device)


def check_memory(blueprint: Blueprint) -> None:
    if memory_needed(blueprint) > memory_limit():
        raise InputError(
            f"the run needs about {memory_needed(blueprint) / 1e9:,.1f} GB of memory and there is "
            f"{memory_limit() / 1e9:,.1f} GB ({_replay_estimate(blueprint)}); lower replay, picture, batch or a width"
        )


def memory_needed(blueprint: Blueprint) -> int:
    """An estimate for all processes together, with a worker on each core."""
    recipe = blueprint.recipe
    weights = 4 * blueprint.architecture.parameters
    activations = 12 * _frames_per_update(recipe) * blueprint.architecture.activations
    workers = min(len(allowed_cores()), max(recipe.players, recipe.test_episodes, recipe.eval_episodes))
    processes = (1 + workers) * _PROCESS_BYTES + (recipe.players + workers) * _ENGINE_BYTES
    return blueprint.replay.bytes + (12 + 2 * workers) * weights + activations + processes


def describe(blueprint: Blueprint) -> dict[str, Any]:
    recipe = blueprint.recipe
    return {
        "steps": recipe.steps,
        "updates": schedule.updates_due(recipe, recipe.steps),
        "parameters": blueprint.architecture.parameters,
        "replay_bytes": blueprint.replay.bytes,
        "memory_bytes": memory_needed(blueprint),
        "scaled": recipe.scaled,
        "aids": blueprint.aids,
        "time_limit": blueprint.env.time_limit,
        "settings": recipe.model_dump(),
    }


def share_cores(blueprint: Blueprint, cores: Sequence[int], on_gpu: bool = False) -> CorePlan:
    """By the recipe's arithmetic, never by a timing: the learner's rounding depends on its threads."""
    recipe = blueprint.recipe
    forward = blueprint.architecture.multiplications
    update = _frames_per_update(recipe) * forward * 3
    learning = float(update * recipe.updates_per_step)
    wanted = math.floor(len(cores) * learning / (learning + _STEP_COST + forward) + 0.2)
    threads = 1 if on_gpu else max(1, min(wanted, update // _THREAD_WORTH))
    workers = min(recipe.players, max(1, len(cores) - threads))
    # Where the engines take longer than the learner, its core takes some of them. `Balance` corrects how many.
    step = _STEP_COST + forward + _BOT_COST * max(stage.bots for stage in blueprint.env.stages)
    step += _SIGHT_COST * recipe.sight
    busy = (learning + _UPDATE_OVERHEAD * recipe.updates_per_step) / step
    if recipe.head == "gaussian" and recipe.target == "none" and not recipe.parts:  # as in `fast`, which is compiled
        busy *= _COMPILED
    helps = not on_gpu and threads == 1 and workers == len(cores) - 1
    own = min(
        range(1 + (recipe.players - workers) * helps),
        key=lambda own: round_length(own, busy * recipe.players, recipe.players, workers),
    )
    return CorePlan(cores[:threads], shares_with(own, recipe.players, workers))


def _frames_per_update(recipe: Recipe) -> int:
    return recipe.batch * (recipe.burn_in + recipe.sequence + 1)


def _replay_estimate(blueprint: Blueprint) -> str:
    gigabytes = blueprint.replay.bytes / 1e9
    return f"a replay of {blueprint.recipe.replay:,} steps takes {gigabytes:,.1f} GB"
