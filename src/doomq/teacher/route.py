"""The way to a goal that a search has found: pay for progress along it, and the choices that follow it."""

import cmath
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import vizdoom

from doomq.env.engine import has_left, keep_lists
from doomq.env.env import Env
from doomq.env.rewards import Step, Term
from doomq.spec import Action, Spec
from doomq.teacher.effects import Effects, bearing
from doomq.teacher.landmarks import Landmark

Position = tuple[float, float, float]

_VARIABLES = [getattr(vizdoom.GameVariable, name) for name in ("POSITION_X", "POSITION_Y", "POSITION_Z", "ANGLE")]
NEEDS = ("objects", "sectors")  # of the engine, where there are landmarks
_NEAR = 140  # map units: the reach of USE, and a running step


class Walker:
    """Where the player is in a level, and which of its landmarks the player has dealt with."""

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


Cell = tuple[int, int, int]

# The player is 32 wide and climbs 24, so no cell holds both sides of a wall, or both the top and the foot of a ledge.
CELL = (32, 32, 24)
STRIDE = 256  # map units of progress that are worth as much as the goal
ARRIVAL = 4  # goals' worth: about what going on for ever would earn, so that there is no reason to linger
DOOR_TICS = 40  # using a door again while it opens would shut it
_AHEAD, _STRAIGHT, _ASIDE = 90, 20, 15  # degrees
_CRAWL = 3  # map units a tic
PATIENCE = 600  # tics without getting closer than ever, after which a training episode has no more to teach


class Signpost(NamedTuple):
    place: Position  # to head for
    beyond: float  # the distance from there to the goal
    ahead: Position  # a few steps further on
    last: bool  # of its stage, which may end at a switch


@dataclass(frozen=True)
class Route:
    landmarks: Sequence[Landmark]  # those that the goal needs, in order
    stages: Sequence[dict[Cell, Signpost]]  # to each of them, and then to the goal
    worth: float  # of the goal; 0 if the route is only advice

    def stage(self, walker: Walker) -> int:
        return next(index for index in range(len(self.stages)) if index not in walker.passed)

    def read(self, walker: Walker) -> tuple[Signpost | None, float]:
        """The signpost where the player stands, if the search came by, and the distance to the goal."""
        x, y, z = here = walker.position
        signpost = self.stages[self.stage(walker)].get((int(x // CELL[0]), int(y // CELL[1]), int(z // CELL[2])))
        return signpost, math.dist(here, signpost.place) + signpost.beyond if signpost else math.inf


class Guide:
    """It follows the player through one episode."""

    def __init__(self, route: Route, game: vizdoom.DoomGame, frame_skip: int) -> None:
        self._route, self._frame_skip = route, frame_skip
        self.walker = Walker(game, route.landmarks)
        self.signpost, self.distance = route.read(self.walker)
        self.nearest, self.waited = self.distance, 0  # the tics since it was
        self._since_use, self._blocked = DOOR_TICS, False

    @property
    def stalled(self) -> bool:
        return self.waited >= PATIENCE

    def costs(self, effects: Effects) -> np.ndarray:
        """Run, and turn along the route. The player slides, so it also steps sideways to stay on it."""
        if not (post := self.signpost):
            return np.zeros_like(effects.use)
        ahead = complex(*(post.place if self._blocked else post.ahead)[:2])
        way = bearing(ahead - complex(*self.walker.position[:2]), self.walker.facing)
        use = (self._blocked or post.last) and self._since_use >= (self._frame_skip * 2 if post.last else DOOR_TICS)
        turning = np.maximum(abs(effects.sweep - way) - _STRAIGHT, 0)
        walking = abs(effects.forward - (abs(way) < _AHEAD)) - effects.run
        return turning + walking + abs(effects.left - (way > _ASIDE) + (way < -_ASIDE)) + abs(effects.use - use)

    def follow(self, spec: Spec, action: Action) -> None:
        """After a step that did not end the episode."""
        if "USE" in spec.buttons and spec.press(action)[spec.buttons.index("USE")]:
            self._since_use = 0
        was = self.walker.position
        self.walker.follow()
        moved = complex(*self.walker.position[:2]) - complex(*was[:2])
        self._blocked = (moved / self.walker.facing).real < _CRAWL * self._frame_skip
        self._since_use += self._frame_skip
        self.waited += self._frame_skip
        signpost, distance = self._route.read(self.walker)
        if signpost:
            self.signpost, self.distance = signpost, distance
        if self.distance < self.nearest - CELL[0]:
            self.nearest, self.waited = self.distance, 0


@dataclass(frozen=True)
class RoutePay(Term):
    routes: Mapping[str, Route]  # by map
    weight: float
    name = "route"

    @property
    def needs(self) -> Sequence[str]:  # type: ignore[override]
        return NEEDS if any(route.landmarks for route in self.routes.values()) else ()

    def begin(self, env: Env) -> Term | None:
        route = self.routes.get(env.level.map)
        return Progress(route, env, self.weight * route.worth) if route and not env.level.bots else None


class Progress(Guide, Term):
    name = "route"

    def __init__(self, route: Route, env: Env, pay: float) -> None:
        super().__init__(route, env.engine.game, env.config.frame_skip)
        self._env, self._pay = env, pay

    def __call__(self, step: Step) -> float:
        if (game := self._env.engine.game).is_episode_finished():
            return step.reward + self._pay * ARRIVAL * (has_left(game) and self.distance < 2 * STRIDE)
        before = self.distance
        self.follow(self._env.spec, self._env.actions[-1])
        step.hopeless = self.stalled and bool(self._route.worth)
        gain = before - self.distance if math.isfinite(before) else 0
        # With a lower limit as tight as the upper, climbing out of a pit and falling back would pay.
        return step.reward + self._pay * min(max(gain / STRIDE, -ARRIVAL), 1)
