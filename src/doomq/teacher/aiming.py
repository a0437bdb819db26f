"""Rules for fighting what the engine's labels show."""

from collections import defaultdict, deque
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from doomq.env.labels import Sight
from doomq.teacher.effects import Effects, bearing

NEEDS = ("POSITION_X", "POSITION_Y", "SELECTED_WEAPON")
_ON_TARGET, _OFF_TARGET = 3, 15  # degrees beside an enemy; a pistol's bullet has no spread or blast to make up for that
_SPREAD = 10  # degrees beside the aim that a shotgun reaches
_NEAR = 256  # map units
_PISTOL, _ROCKET_LAUNCHER = 2, 5
_ROCKET_SPEED, _BLAST = 20, 150  # map units a tic, and map units


class Aim(NamedTuple):
    """None is no advice."""

    bearing: float | None = None  # degrees to the left
    fire: bool | None = None
    advance: bool | None = None

    def firing(self, effects: Effects) -> np.ndarray | float:
        return 0 if self.fire is None else abs(effects.fire - self.fire)

    def turning(self, effects: Effects) -> np.ndarray | float:
        return 0 if self.bearing is None else abs(effects.aim - self.bearing)

    def walking(self, effects: Effects) -> np.ndarray | float:
        return 0 if self.advance is None else abs(np.maximum(effects.forward, 0) - self.advance)


class Aiming:
    """Of one episode."""

    def __init__(self) -> None:
        self._tracks: dict[int, deque[tuple[int, complex]]] = defaultdict(lambda: deque(maxlen=4))

    def __call__(self, sight: Sight, readings: Mapping[str, float], tic: int) -> Aim:
        aim = Aim(fire=None if sight.enemies else False, advance=True)
        if target := sight.target():
            middle = sight.bearing(target.x + target.width / 2)
            wanted, hold, weapon, monster = (
                middle,
                False,
                readings["SELECTED_WEAPON"],
                target.object_category == "Monster",
            )
            place = complex(target.object_position_x, target.object_position_y)
            away = place - complex(readings["POSITION_X"], readings["POSITION_Y"])
            if weapon == _ROCKET_LAUNCHER:
                lead = self._lead(target.object_id, place, away, tic) if monster else 0
                wanted, hold = middle + (lead or 0), lead is None or abs(away) < _BLAST
            miss = abs(wanted) - (sight.bearing(target.x) - middle)
            fire = False if hold or miss > _OFF_TARGET else (miss < _ON_TARGET * (weapon != _PISTOL)) or None
            aim = Aim(wanted, fire, False if monster and abs(away) < _NEAR else None)
        if any(sight.bearing(own.x + own.width) - _SPREAD < 0 < sight.bearing(own.x) + _SPREAD for own in sight.dolls):
            return aim._replace(fire=False)  # its wounds are the player's
        return aim

    def _lead(self, monster: int, place: complex, away: complex, tic: int) -> float | None:
        """The degrees by which a rocket must go ahead of it, once it has been seen twice. Bots dodge, so they get none.

        The launcher's delay adds nothing: the player goes on turning until the rocket leaves.
        """
        track = self._tracks[monster]
        track.append((tic, place))
        then, was = track[0]
        if then == tic or not away:
            return None
        meeting = away
        for _ in range(2):
            meeting = away + (place - was) / (tic - then) * abs(meeting) / _ROCKET_SPEED
        return bearing(meeting, away)
