"""Reading game variables by name."""

import logging
from collections.abc import Collection, Iterable

import vizdoom

from doomq.env.rewards import Readings

log = logging.getLogger("doomq")
_ONE = 1 << 16  # in a wad's fixed point


class Variables:
    def __init__(self, names: Iterable[str], fixed_point: Collection[str]) -> None:
        self._variables = {name: getattr(vizdoom.GameVariable, name) for name in names}
        self._fixed = [name for name in self._variables if name in fixed_point]

    def read(self, game: vizdoom.DoomGame) -> dict[str, float]:
        readings = {name: game.get_game_variable(variable) for name, variable in self._variables.items()}
        for name in self._fixed:
            readings[name] /= _ONE
        if "HEALTH" in readings:  # an instant death leaves it near minus a million
            readings["HEALTH"] = max(0.0, readings["HEALTH"])
        return readings

    def check_scale(self, name: str, before: Readings, after: Readings) -> bool:
        """Whether a wad's own variable has changed, with a warning if by 65,536 times too little or too much."""
        change = abs(after[name] - before[name])
        if name in self._fixed and 0 < change <= 256 / _ONE:
            log.warning("%s looks 65,536 times too small; if it is a whole number, take it out of fixed_point", name)
        elif name not in self._fixed and change and change % (_ONE // 4) == 0:
            log.warning("%s looks 65,536 times too large; if it is fixed point, add it to fixed_point", name)
        return change > 0
