"""Pay for progress along the way to a goal that a search has found."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import vizdoom

from doomq.env.landmarks import Landmark
from doomq.env.rewards import Step
from doomq.env.walker import Position, Walker, bearing, has_left
from doomq.spec import EITHER, ROUTE_BEARING, SHOULD_USE

Cell = tuple[int, int, int]

# The player is 32 wide and climbs 24, so no cell holds both sides of a wall, or both the top and the foot of a ledge.
CELL = (32, 32, 24)
STRIDE = 256  # map units of progress that are worth as much as the goal
ARRIVAL = 4  # goals' worth: about what going on for ever would earn, so that there is no reason to linger
DOOR_TICS = 40  # using a door again while it opens would shut it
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
    worth: float  # of the goal

    def stage(self, walker: Walker) -> int:
        return next(index for index in range(len(self.stages)) if index not in walker.passed)

    def read(self, walker: Walker) -> tuple[Signpost | None, float]:
        """The signpost where the player stands, if the search came by, and the distance to the goal."""
        x, y, z = here = walker.position
        signpost = self.stages[self.stage(walker)].get((int(x // CELL[0]), int(y // CELL[1]), int(z // CELL[2])))
        return signpost, math.dist(here, signpost.place) + signpost.beyond if signpost else math.inf


class Guide:
    """Of one episode. It advises, and is a term of the training reward."""

    name = "route"

    def __init__(self, route: Route, game: vizdoom.DoomGame, frame_skip: int, weight: float) -> None:
        self._route, self._game, self._frame_skip, self._pay = route, game, frame_skip, weight * route.worth
        self.walker = Walker(game, route.landmarks)
        self._signpost, self.distance = route.read(self.walker)
        self.nearest, self.waited = self.distance, 0  # the tics since it was
        self._since_use, self._blocked = DOOR_TICS, False

    @property
    def stalled(self) -> bool:
        return self.waited >= PATIENCE

    def advice(self) -> dict[str, float]:
        if not (post := self._signpost):
            return {ROUTE_BEARING: EITHER, SHOULD_USE: EITHER}
        way = complex(*(post.place if self._blocked else post.ahead)[:2]) - complex(*self.walker.position[:2])
        pause = self._frame_skip * 2 if post.last else DOOR_TICS
        use = (self._blocked or post.last) and self._since_use >= pause
        return {ROUTE_BEARING: bearing(way, self.walker.facing), SHOULD_USE: use}

    def note(self, names: Sequence[str], buttons: Sequence[float]) -> None:
        if "USE" in names and buttons[names.index("USE")]:
            self._since_use = 0

    def follow(self) -> None:
        """After a step that did not end the episode."""
        was = self.walker.position
        self.walker.follow()
        moved = complex(*self.walker.position[:2]) - complex(*was[:2])
        self._blocked = (moved / self.walker.facing).real < _CRAWL * self._frame_skip
        self._since_use += self._frame_skip
        self.waited += self._frame_skip
        signpost, distance = self._route.read(self.walker)
        if signpost:
            self._signpost, self.distance = signpost, distance
        if self.distance < self.nearest - CELL[0]:
            self.nearest, self.waited = self.distance, 0

    def __call__(self, step: Step) -> float:
        if self._game.is_episode_finished():
            arrived = has_left(self._game) and self.distance < 2 * STRIDE
            return step.reward + self._pay * ARRIVAL * arrived
        before = self.distance
        self.follow()
        gain = before - self.distance if math.isfinite(before) else 0
        # With a lower limit as tight as the upper, climbing out of a pit and falling back would pay.
        return step.reward + self._pay * min(max(gain / STRIDE, -ARRIVAL), 1)
