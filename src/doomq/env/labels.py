"""Where enemies are on the screen: a truth for training to learn from, which no playing agent is shown."""

import math
from collections import defaultdict, deque
from collections.abc import Mapping

import vizdoom

from doomq.env import walker
from doomq.spec import EITHER, ENEMY, ENEMY_BEARING, SHOULD_ADVANCE, SHOULD_FIRE

_SMALLEST = 1 / 18  # of the screen's height. A speck is hard to tell from a wall's texture, and harder to hit
_ON_TARGET, _OFF_TARGET = 3, 15  # degrees beside an enemy; a pistol's bullet has no spread or blast to make up for that
_SPREAD = 10  # degrees beside the aim that a shotgun reaches
_NEAR = 256  # map units
_PISTOL, _ROCKET_LAUNCHER = 2, 5
_ROCKET_SPEED, _BLAST = 20, 150  # map units a tic, and map units


class Spotter:
    """Of one episode."""

    def __init__(self, bots: int) -> None:
        # Without bots, another player is a doll of the player's own, which a map's spare start leaves.
        self.kinds = ("Monster", "Player") if bots else ("Monster",)
        self._tracks: dict[int, deque[tuple[int, complex]]] = defaultdict(lambda: deque(maxlen=4))
        self.labels: dict[str, float] = {}
        self.aim = 0.0  # 1 if a shot would go straight at an enemy, and 0 with none in view

    def look(self, state: vizdoom.GameState, readings: Mapping[str, float], tic: int) -> None:
        height, width = state.screen_buffer.shape[:2]

        def bearing_of(x: float) -> float:
            return math.degrees(math.atan(1 - 2 * x / width))  # the screen spans 90 degrees

        seen = {own.x + own.width / 2: own for own in state.labels or () if own.object_category in self.kinds}
        bearing, fire, advance, self.aim = float(EITHER), EITHER if seen else 0, 1, 0.0
        if large := [middle for middle, label in seen.items() if label.height >= _SMALLEST * height]:
            target = seen[middle := min(large, key=lambda middle: abs(2 * middle - width))]
            bearing, hold, weapon = bearing_of(middle), False, readings["SELECTED_WEAPON"]
            place = complex(target.object_position_x, target.object_position_y)
            away = place - complex(readings["POSITION_X"], readings["POSITION_Y"])
            advance = 0 if abs(away) < _NEAR and target.object_category == "Monster" else EITHER
            if weapon == _ROCKET_LAUNCHER:
                lead = self._lead(target.object_id, place, away, tic) if target.object_category == "Monster" else 0
                bearing, hold = bearing + (lead or 0), lead is None or abs(away) < _BLAST
            miss = abs(bearing) - (bearing_of(target.x) - bearing_of(middle))
            fire = 0 if hold or miss > _OFF_TARGET else 1 if miss < _ON_TARGET * (weapon != _PISTOL) else EITHER
            self.aim = 1 - math.sqrt(min(1, abs(bearing) / 45))
        dolls = [own for own in state.labels or () if own.object_category == "Player" and "Player" not in self.kinds]
        if any(bearing_of(own.x + own.width) - _SPREAD < 0 < bearing_of(own.x) + _SPREAD for own in dolls):
            fire = 0  # its wounds are the player's
        columns = {int(middle / width * len(ENEMY)) for middle in seen}
        self.labels = {name: float(column in columns) for column, name in enumerate(ENEMY)}
        self.labels |= {ENEMY_BEARING: bearing, SHOULD_FIRE: fire, SHOULD_ADVANCE: advance}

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
        return walker.bearing(meeting, away)
