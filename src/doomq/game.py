"""Which game is played: its maps, skill, players and time limit. Every command settles that here."""

from typing import Any

from doomq.env.config import EnvConfig
from doomq.env.levels import Stage
from doomq.env.observations import View
from doomq.env.scenario import Scenario
from doomq.recipe import settings
from doomq.recipe.settings import MAX_TICS, Recipe

DEFAULT_TIME_LIMIT = 4200


def build_env(recipe: Recipe, scenario: Scenario, view: View, tics: int | None = None, **reward: Any) -> EnvConfig:
    limit = tics or recipe.time_limit or min(scenario.time_limit, MAX_TICS) or DEFAULT_TIME_LIMIT
    horizon = limit if recipe.discount == 1 else min(limit, recipe.frame_skip / (1 - recipe.discount))
    return recipe.fill(
        EnvConfig,
        scenario=scenario,
        view=view,
        time_limit=limit,
        horizon=horizon,
        stages=_stages(recipe, scenario),
        **reward,
    )


def _stages(recipe: Recipe, scenario: Scenario) -> list[Stage]:
    stages = []
    for stage in [*recipe.curriculum, settings.Stage(until=1)]:
        maps = tuple(stage.maps or recipe.maps or [scenario.map])
        usual = min(filter(None, map(scenario.usual_bots, maps)), default=0)
        bots = recipe.bots if stage.bots == "same" else stage.bots
        stages.append(Stage(maps, stage.skill or recipe.skill, bots or usual))
    return stages
