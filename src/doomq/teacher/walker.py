"""Where the player is in a level, and which of its landmarks the player has dealt with."""

import cmath
import math
from collections.abc import Sequence

import vizdoom

from doomq.env.engine import keep_lists
from doomq.teacher.landmarks import Landmark

Position = tuple[float, float, float]

_VARIABLES = [getattr(vizdoom.GameVariable, name) for name in ("POSITION_X", "POSITION_Y", "POSITION_Z", "ANGLE")]
NEEDS = ("objects", "sectors")  # of the engine, where there are landmarks
_NEAR = 140  # map units: the reach of USE, and a running step


class Walker:
    def __init__(self, game: vizdoom.DoomGame, landmarks: Sequence[Landmark], passed: Sequence[int] = ()) -> None:
        self._game, self._landmarks = game, landmarks
        self.passed = list(passed)  # indices, in order
        self._watched: list[int] | None = None
        self.follow()

    def follow(self) -> None:
        """After a step that did not end the episode."""
        x, y, z, self.angle = map(self._game.get_game_variable, _VARIABLES)
        self.position: Position = x, y, z
        if self._watched and (state := self._game.get_state()):
            self.passed += [index for index in self._watched if self._is_passed(self._landmarks[index], state)]
        near = [
            index
            for index, landmark in enumerate(self._landmarks)
            if index not in self.passed
            and any(a - _NEAR < x < c + _NEAR and b - _NEAR < y < d + _NEAR for a, b, c, d in landmark.places)
        ]
        if near != self._watched:
            keys = [bool(self._landmarks[index].key) for index in near]
            keep_lists(self._game, objects=any(keys), sectors=not all(keys))
            self._watched = near

    @property
    def facing(self) -> complex:
        return cmath.rect(1, math.radians(self.angle))

    def _is_passed(self, landmark: Landmark, state: vizdoom.GameState) -> bool:
        if not landmark.key:
            now = state.sectors or []
            known = ((now[n], heights) for n, heights in landmark.sectors.items() if n < len(now))
            return any((sector.floor_height, sector.ceiling_height) != heights for sector, heights in known)
        place = min((box[:2] for box in landmark.places), key=lambda place: math.dist(place, self.position[:2]))
        left = (own for own in state.objects or () if own.name in (f"{landmark.key}Card", f"{landmark.key}Skull"))
        return all(math.dist(place, (key.position_x, key.position_y)) > _NEAR for key in left)
