"""Before training: if nothing pays on the way, search each map for its goal, and plan a route to it."""

import logging
import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any

import numpy as np

from doomq import seeds
from doomq.experience import Weights, within
from doomq.recipe.settings import Recipe
from doomq.teacher import layout
from doomq.teacher.archive import PLACE, Archive, Place
from doomq.teacher.landmarks import Line, landmarks_of
from doomq.teacher.moves import Moves
from doomq.teacher.route import Route
from doomq.teacher.scout import ENDING_TICS, Departure, Rehearsal, Scout, Trail
from doomq.workers.pool import Pool
from doomq.workers.workspace import Workspace

log = logging.getLogger("doomq")
PLANS, REHEARSALS = 12, 6  # at most; of each
_SHORT_HOLDUP = 80  # tics, as at a door
PROBE_STEPS = 4000
ADVICE = "try a higher search, or shaping that leads towards the goal"
EXCURSIONS = 16  # in a round
_AFRESH = 1  # of them start a new episode, whose start may be elsewhere
# In steps, beside a share of those that it took to get so far.
_AFTER_THE_GOAL = 20_000  # for safer and shorter ways
_AFTER_THE_LAST_NEWS = 60_000


@dataclass
class Findings:
    steps: int = 0
    news_at: int = 0
    goal_at: int | None = None
    worth: float = 0.0  # what the goal paid
    passed: list[int] = field(default_factory=list)  # the landmarks on the first way to it
    is_final: bool = True  # whether it ends the episode. If not, more may pay, and a route to it is no more than advice


class MapSearch:
    """What the search of one map has found, and whether to go on."""

    def __init__(self, map_name: str) -> None:
        self.archive, self.moves, self.findings = Archive(map_name), Moves(), Findings()

    @property
    def exhausted(self) -> bool:
        found = self.findings
        if found.goal_at is not None:
            return found.steps >= 1.5 * found.goal_at + _AFTER_THE_GOAL
        return found.steps > 3 * found.news_at + _AFTER_THE_LAST_NEWS

    def plan_round(self, seed: int) -> list[tuple[Place | None, Departure]]:
        rng = np.random.default_rng(seeds.derive(seed, seeds.Stream.SEARCH, self.findings.steps))
        known = self.archive.choose(EXCURSIONS - _AFRESH, rng) if self.archive.places else []
        origins = [*known, *[None] * (EXCURSIONS - len(known))]
        drawn = rng.integers(seeds.TRAINING.start, seeds.TRAINING.stop, (EXCURSIONS, 2)).tolist()
        return [(origin, self.archive.departure(origin, *own)) for origin, own in zip(origins, drawn, strict=True)]

    def add(self, origin: Place | None, departure: Departure, trail: Trail) -> None:
        found = self.findings
        found.steps += len(trail.health)
        self.moves.add(trail, from_the_start=origin is None)
        if self.archive.add(origin, departure, trail):
            found.news_at = found.steps
        if trail.goal is not None and found.goal_at is None:
            found.goal_at, found.worth, found.passed = found.steps, trail.goal, trail.passed
            found.is_final = trail.ended

    def export(self) -> tuple[dict[str, Any], Weights]:
        return {"findings": asdict(self.findings), **self.archive.export()}, self.moves.export()

    def restore(self, state: dict[str, Any], arrays: Weights) -> None:
        self.findings = Findings(**state["findings"])
        self.archive.restore(state)
        self.moves.restore(arrays)


class Search:
    def __init__(self, recipe: Recipe, seed: int, pool: Pool, game: int = 0) -> None:
        self._recipe, self._seed, self._config = recipe, seed, pool.configs[game]
        self._map = partial(pool.map, game=game)
        self.drawings: dict[str, Any] = {}  # of each map, once it is concluded
        self.maps: dict[str, MapSearch] = {}
        self.budget = 0  # steps for each map

    @property
    def steps(self) -> int:
        return sum(own.findings.steps for own in self.maps.values())

    @property
    def has_paid_routes(self) -> bool:
        return any(own.findings.goal_at is not None and own.findings.is_final for own in self.maps.values())

    def begin_if_needed(self, check: Callable[[], None]) -> None:
        env, recipe = self._config, self._recipe
        if not (maps := env.searchable_maps if recipe.search else []):
            return
        if not env.scenario.is_level:
            probe = seeds.training_episode(self._seed, recipe.players, 0), min(PROBE_STEPS, recipe.steps)
            if any(paid for _, paid in self._map(_pays_on_the_way, [probe], check=check)):
                return
        self.maps, self.budget = {name: MapSearch(name) for name in maps}, math.ceil(recipe.search * recipe.steps)

    def unfinished(self) -> str | None:
        """The map whose turn it is."""
        going = (name for name, own in self.maps.items() if not own.exhausted and own.findings.steps < self.budget)
        return next(going, None)

    def play_round(self, map_name: str) -> None:
        own = self.maps[map_name]
        planned = own.plan_round(self._seed)
        trails = dict(self._map(_excursion, [(departure,) for _, departure in planned]))
        for index, (origin, departure) in enumerate(planned):
            own.add(origin, departure, trails[index])

    def status(self, map_name: str) -> str:
        own = self.maps[map_name]
        found = own.findings
        goal = "no goal yet" if found.goal_at is None else f"the goal found at step {found.goal_at:,}"
        return f"searching {map_name}: step {found.steps:,}, {len(own.archive.places):,} places, {goal}"

    def conclude(self) -> dict[str, Route]:
        """By map, where the goal was found."""
        routes, drawings = {}, self.drawings
        for name, own in self.maps.items():
            found = own.findings
            ((_, walls),) = self._map(_walls, [(name,)])
            places = np.unique((np.array(list(own.archive.places))[:, :2] + 0.5) * PLACE[:2], axis=0)
            drawings[name] = {"walls": walls, "places": places.tolist(), "route": []}
            if found.goal_at is None:
                why = "no new place is left in reach" if own.exhausted else "its steps ran out"
                log.warning(
                    "the search found no goal in %s in %s steps, and %s; %s", name, f"{found.steps:,}", why, ADVICE
                )
                continue
            routes[name], drawings[name]["route"] = self._rehearsed_plan(name)
        return routes

    def _rehearsed_plan(self, map_name: str) -> tuple[Route, list[list[float]]]:
        """A move that was made once may have needed luck, such as a door that happened to be open."""
        from doomq.teacher.planner import Planner  # SciPy is slow to import

        own = self.maps[map_name]
        planner = Planner(own.moves, landmarks_of(self._config, map_name))
        worth = (abs(own.findings.worth * self._recipe.scenario_reward) or 1.0) * own.findings.is_final
        tried = []
        for attempt in range(PLANS):
            plan = planner.plan(own.findings.passed, worth)
            players = self._recipe.players
            episodes = [
                seeds.training_episode(self._seed, players, attempt * REHEARSALS + n) for n in range(REHEARSALS)
            ]
            ((_, rehearsals),) = self._map(_rehearse, [(map_name, plan[0], episodes)])
            tried.append((sum(rehearsal.tics for rehearsal in rehearsals), plan))
            holdups = [rehearsal.worst for rehearsal in rehearsals if rehearsal.worst.tics > _SHORT_HOLDUP]
            if len(holdups) <= 1:
                break
            for holdup in holdups:
                planner.avoid(holdup)
        return min(tried, key=lambda pair: pair[0])[1]

    def summary(self) -> dict[str, Any]:
        return {
            name: {
                "steps": own.findings.steps,
                "places": len(own.archive.places),
                "goal_at": own.findings.goal_at,
            }
            for name, own in self.maps.items()
        }

    def state_dict(self) -> tuple[dict[str, Any], Weights]:
        states, arrays = {}, Weights()
        for name, own in self.maps.items():
            states[name], its = own.export()
            arrays |= {f"{name}/{key}": array for key, array in its.items()}
        return {"budget": self.budget, "surveys": states}, arrays

    def load_state_dict(self, state: dict[str, Any], arrays: Weights) -> None:
        self.budget, self.maps = state["budget"], {name: MapSearch(name) for name in state["surveys"]}
        for name, own in self.maps.items():
            own.restore(state["surveys"][name], within(arrays, f"{name}/"))


# The workers' jobs.


def _pays_on_the_way(workspace: Workspace, seed: int, steps: int) -> bool:
    """Whether random play earns or loses anything but the living reward, other than at an episode's end."""
    env, rng = workspace.spare, np.random.default_rng(seed)
    living = workspace.config.scenario.rules["living_reward"] * workspace.config.frame_skip

    def act() -> float:
        return env.step(tuple(rng.integers(env.spec.sizes).tolist()))

    for step in range(steps):
        if env.over or not step:
            env.reset(seed + step, shaped=False)
        reward = act()
        if not env.over and not math.isclose(reward, living, abs_tol=1e-6):
            paid_at = env.tics
            while reward > living and not env.over and env.tics < paid_at + ENDING_TICS:
                act()
            if not env.episode()["exit"]:
                return True
    return False


def _excursion(workspace: Workspace, departure: Departure) -> Trail:
    return workspace.keep(Scout, departure.map).go(departure)


def _rehearse(workspace: Workspace, map_name: str, route: Route, episodes: list[int]) -> list[Rehearsal]:
    return [workspace.keep(Scout, map_name).rehearse(route, episode) for episode in episodes]


def _walls(workspace: Workspace, map_name: str) -> list[Line]:
    return layout.walls(workspace.config, map_name)
