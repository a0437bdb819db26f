"""Which way to run in combat and which weapon to hold: a truth for training, which no playing agent is shown."""

import cmath
import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import vizdoom

from doomq.env.derived import POSITION
from doomq.env.engine import keep_lists
from doomq.env.env import Env
from doomq.teacher import layout
from doomq.teacher.effects import Effects, bearing


class _Gun(NamedTuple):
    worth: float  # of fetching it, where an enemy's is 1
    plenty: int  # of rounds
    pickups: tuple[str, ...]
    rounds: tuple[str, ...]


_GUNS = {  # by slot, the best first
    6: _Gun(30, 150, ("PlasmaRifle",), ("Cell", "CellPack")),
    4: _Gun(6, 100, ("Chaingun",), ("Clip", "ClipBox")),
    3: _Gun(6, 24, ("Shotgun", "SuperShotgun"), ("Shell", "ShellBox")),
    5: _Gun(2, 4, ("RocketLauncher",), ("RocketAmmo", "RocketBox")),
    2: _Gun(0, 40, (), ("Clip", "ClipBox")),
}
_HEALTH, _ARMOUR, _ROUNDS = 20, 10, 15  # their worth to a player who has none
_LEAST_ROUNDS = 2  # the super shotgun fires two
NEEDS = [*POSITION, "ANGLE", "HEALTH", "ARMOR", "SELECTED_WEAPON"]
NEEDS += [f"{name}{slot}" for name in ("WEAPON", "AMMO") for slot in _GUNS]

_RETHINK = 4  # steps: the engine's list of objects is dear
_AT_HAND = 200  # map units: among things this near, worth matters more than distance
# A way that sets out backwards counts as this much longer. An agent cannot see what lies behind it, so advice to go
# there would only teach it to dither.
_TURNING_BACK, _OUTSET = 3000, 160
_AHEAD = 3  # places along the way; with more, the player cuts corners and sticks
_ON_COURSE = 8  # degrees


class Errands:
    """Of one episode, whose first state has the engine's list of objects."""

    def __init__(self, env: Env, kinds: tuple[str, ...]) -> None:
        self._game, self._kinds, self._floor = env.engine.game, kinds, layout.floor(env.config, env.level)
        self._way, self._hunting, self._steps = np.zeros(0, complex), False, 0

    def bearing(self, state: vizdoom.GameState, readings: Mapping[str, float], held: bool) -> float | None:
        """Once for each step. `held` is whether an enemy is too near to be hunted any further."""
        here = complex(readings["POSITION_X"], readings["POSITION_Y"])
        facing = cmath.rect(1, math.radians(readings["ANGLE"]))
        if self._steps % _RETHINK == 0:
            self._choose(state.objects or [], wants(readings), here, facing)
            keep_lists(self._game)
        self._steps += 1
        if self._steps % _RETHINK == 0:
            keep_lists(self._game, objects=True)
        if not len(self._way) or (self._hunting and held):
            return None
        return bearing(self._way[min(int(abs(self._way - here).argmin()) + _AHEAD, len(self._way) - 1)] - here, facing)

    def _choose(self, things: list[vizdoom.Object], worth: dict[str, float], here: complex, facing: complex) -> None:
        """The way to the thing that is worth most for its distance."""
        self._way, worth = self._way[:0], worth | dict.fromkeys(self._kinds, 1.0)
        wanted = [(own, thing) for thing in things if (own := worth.get(thing.name, worth.get(thing.category)))]
        if not (wanted and self._floor):
            return
        places = np.array([complex(thing.position_x, thing.position_y) for _, thing in wanted])
        ways, cells = self._floor.ways_from(here), self._floor.cells(places)
        turns = np.angle((self._floor.outsets(cells, ways, _OUTSET) - here) / facing)
        costs = _AT_HAND + ways.lengths[cells] + _TURNING_BACK * (1 - np.cos(turns)) / 2
        appeal = np.array([own for own, _ in wanted]) / costs
        if appeal[best := int(appeal.argmax())]:
            self._way = np.append(self._floor.way_to(cells[best], ways)[:-1], places[best])
            self._hunting = wanted[best][1].category in self._kinds


def running(effects: Effects, way: float, may_turn: bool) -> np.ndarray:
    """The costs of running in the nearest of eight directions, so that the player can go one way and aim another."""
    forward, left = (abs(way) < 67.5) - (abs(way) > 112.5), ((way > 0) - (way < 0)) * (abs(abs(way) - 90) < 67.5)
    costs = abs(effects.forward - forward) + abs(effects.left - left)
    return costs + np.maximum(abs(effects.sweep - way) - _ON_COURSE, 0) - effects.run if may_turn else costs


def arming(effects: Effects, slot: int) -> np.ndarray:
    """Without that weapon's own button, going round them all is the next best."""
    return (effects.slot != slot) * (2.0 - ((effects.slot == -1) & (slot > 0)))


def wants(readings: Mapping[str, float]) -> dict[str, float]:
    """What things are worth to the player now, by their name or else their category.

    It goes by the weapon in hand, since that is the one of which the agent is told.
    """

    def lack(name: str, plenty: float) -> float:
        return max(0, 1 - readings[name] / plenty)

    worth = {"Health": _HEALTH * lack("HEALTH", 100), "Armor": _ARMOUR * lack("ARMOR", 100)}
    worth |= {"HealthBonus": 0, "ArmorBonus": 0}
    for slot, gun in _GUNS.items():
        if readings[f"WEAPON{slot}"]:
            worth |= dict.fromkeys(gun.rounds, _ROUNDS * lack(f"AMMO{slot}", gun.plenty))
        else:
            worth |= dict.fromkeys(gun.pickups, gun.worth)
        if slot == readings["SELECTED_WEAPON"]:
            break
    return worth


def better_weapon(readings: Mapping[str, float]) -> int:
    """The slot of the best gun that can fire, or 0 if there is none better than the weapon in hand."""
    for slot in _GUNS:
        if slot == readings["SELECTED_WEAPON"]:
            break
        if readings[f"WEAPON{slot}"] and readings[f"AMMO{slot}"] >= _LEAST_ROUNDS:
            return slot
    return 0
