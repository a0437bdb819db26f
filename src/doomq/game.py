"""Which game is played: its maps, skill, players and time limit. Every command settles that here.

`settled` checks a game that is asked for, and writes its players into the recipe. `build_env` then reads the recipe
and refuses nothing new, so a stored run keeps the game that it began with.
"""

import logging
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from doomq.bundled import measure_of
from doomq.env.config import EnvConfig
from doomq.env.levels import Stage
from doomq.env.names import KNOWN
from doomq.env.observations import View
from doomq.env.scenario import Scenario
from doomq.env.score import MEASURES
from doomq.errors import InputError, unknown
from doomq.recipe import settings
from doomq.recipe.loading import validate
from doomq.recipe.settings import MAX_TICS, Recipe

log = logging.getLogger("doomq")
GAME_SETTINGS = ("maps", "skill", "bots", "time_limit", "measure")
DEFAULT_TIME_LIMIT = 4200
USUAL_BOTS = 7  # as in ViZDoom's competitions


def settled(recipe: Recipe, scenario: Scenario, chosen: Collection[str]) -> Recipe:
    """With no more players than starts. A count that is among the user's `chosen` settings is refused, and not cut."""
    bots = bots_of(recipe, scenario, chosen)
    if bots < recipe.bots:
        log.warning("bots is cut from %d to %d, for lack of deathmatch starts", recipe.bots, bots)
    own = recipe if bots == _stages(recipe, scenario)[-1].bots else recipe.model_copy(update={"bots": bots})
    curriculum = []
    for stage, played in zip(recipe.curriculum, _stages(own, scenario), strict=False):
        count, setting = (recipe.bots, "bots") if stage.bots == "same" else (stage.bots, "curriculum")
        wanted = _bots(scenario, played.maps, count, setting in chosen)
        curriculum.append(stage if wanted == played.bots else stage.model_copy(update={"bots": wanted}))
    return own.model_copy(update={"curriculum": curriculum})


def bots_of(recipe: Recipe, scenario: Scenario, chosen: Collection[str]) -> int:
    """Outside any curriculum."""
    return _bots(scenario, recipe.maps or [scenario.map], recipe.bots, "bots" in chosen)


def changed(recipe: Recipe, scenario: Scenario, changes: Mapping[str, Any], is_own: bool) -> Recipe:
    """A trained agent's recipe, for an evaluation. None of its game carries over to a scenario that is not its own."""
    for key in changes.keys() - set(GAME_SETTINGS):
        raise InputError(f"{key} cannot be set for a trained agent; only {', '.join(GAME_SETTINGS)} can")
    recipe = validate(
        recipe.model_dump(exclude={"curriculum", *([] if is_own else GAME_SETTINGS[:-1])}) | dict(changes)
    )
    return recipe if is_own and not {"maps", "bots"} & changes.keys() else settled(recipe, scenario, changes)


def build_env(recipe: Recipe, scenario: Scenario, view: View, **reward: Any) -> EnvConfig:
    limit = recipe.time_limit or min(scenario.time_limit, MAX_TICS) or DEFAULT_TIME_LIMIT
    horizon = limit if recipe.discount == 1 else min(limit, recipe.frame_skip / (1 - recipe.discount))
    return recipe.fill(
        EnvConfig,
        scenario=scenario,
        view=view,
        time_limit=limit,
        horizon=horizon,
        stages=(stages := _stages(recipe, scenario)),
        measure=_measure(recipe.measure, scenario, stages[-1].bots),
        **reward,
    )


def surprises(env: EnvConfig) -> Iterator[str]:
    """Where the game is not what its scenario would lead one to expect."""
    scenario, (maps, _, bots) = env.scenario, env.stages[-1]
    every_map = dict.fromkeys(name for stage in env.stages for name in stage.maps)
    if not scenario.is_whole_game and (borrowed := [name for name in every_map if not scenario.has_own(name)]):
        yield f"{scenario.name} plays {', '.join(borrowed)} of {scenario.game_wad.name}, and not a map of its own"
    if not bots and any(map(scenario.is_deathmatch, maps)):
        yield f"{scenario.name} is a deathmatch with no opponents here, so its measure is {env.measure}, and not frags"


def _measure(asked: str, scenario: Scenario, bots: int) -> str:
    if asked == "auto":
        return measure_of(scenario.name, bots)
    if asked not in MEASURES and asked.upper() not in KNOWN["game variable"]:
        raise unknown("measure", asked, [*MEASURES, *KNOWN["game variable"]])
    return asked if asked in MEASURES else asked.upper()


def _bots(scenario: Scenario, maps: Sequence[str], count: int, chosen: bool) -> int:
    starts = {name: scenario.starts(name) for name in maps}
    for name in (name for name in maps if not any(starts[name])):
        raise InputError(f"{name} of {scenario.home(name).path.name} has no start for a player")
    tightest = min(maps, key=lambda name: starts[name].deathmatch)
    room = max(0, starts[tightest].deathmatch - 1)
    if not chosen or (not count and _needed_bots(scenario, maps)):
        count = min(room, count or USUAL_BOTS * any(map(scenario.is_deathmatch, maps)))
    if (count := count or _needed_bots(scenario, maps)) > room:
        raise InputError(
            f"with bots = {count}, {count + 1} players need a deathmatch start each, and {tightest} of "
            f"{scenario.home(tightest).path.name} has {starts[tightest].deathmatch}; lower bots, or choose other maps"
        )
    return count


def _needed_bots(scenario: Scenario, maps: Sequence[str]) -> int:
    """What a recipe's 0 stands for: maps with no start for a single player still get opponents."""
    rooms = [max(0, starts.deathmatch - 1) for starts in map(scenario.starts, maps) if not starts.single]
    return min(USUAL_BOTS, *rooms) if rooms else 0


def _stages(recipe: Recipe, scenario: Scenario) -> list[Stage]:
    stages = []
    for stage in [*recipe.curriculum, settings.Stage(until=1)]:
        maps = tuple(stage.maps or recipe.maps or [scenario.map])
        bots = recipe.bots if stage.bots == "same" else stage.bots
        stages.append(Stage(maps, stage.skill or recipe.skill, bots or _needed_bots(scenario, maps)))
    return stages
