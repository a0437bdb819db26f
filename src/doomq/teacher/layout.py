"""A map's layout, from an engine that is started for that alone.

An engine that starts with its list of sectors on hands over a copy at every step, even once told to stop updating it.
"""

import contextlib
from typing import TYPE_CHECKING

import vizdoom

from doomq.env.config import EnvConfig
from doomq.env.engine import Engine
from doomq.env.levels import Level
from doomq.teacher.landmarks import Line

if TYPE_CHECKING:
    from doomq.teacher.floor import Floor

_floors: dict[tuple[str, ...], "Floor | None"] = {}


def walls(config: EnvConfig, map_name: str) -> list[Line]:
    lines = [line for sector in _sectors(config, Level(map_name, 0, 0)) for line in sector.lines if line.is_blocking]
    return sorted({(line.x1, line.y1, line.x2, line.y2) for line in lines})


def floor(config: EnvConfig, level: Level) -> "Floor | None":
    """None if the scenario hides its map, with viz_nocheat, or the map is too large to list."""
    from doomq.teacher.floor import floor_of  # SciPy would slow every worker's start

    if (key := (config.scenario.text, *config.scenario.hashes().values(), level.map)) not in _floors:
        _floors[key] = floor_of(sectors) if (sectors := _sectors(config, level)) else None
    return _floors[key]


def _sectors(config: EnvConfig, level: Level) -> list[vizdoom.Sector]:
    if not config.scenario.home(level.map).fits_the_lists(level.map):
        return []

    def new_game() -> vizdoom.DoomGame:
        game = config.new_game(0, level)
        game.set_seed(0)  # a map's scripts may move its walls at random
        game.set_sectors_info_enabled(True)
        return game

    with contextlib.closing(Engine(new_game, config.engine_deadline)) as engine:
        engine.start()
        state = engine.game.get_state()
        return (state and state.sectors) or []
