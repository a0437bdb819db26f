"""Before training: if nothing pays on the way, search each map for its goal, and have the workers pay for progress."""

import logging
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from doomq import seeds
from doomq.build import Blueprint
from doomq.env.guide import Route
from doomq.experience import Weights, within
from doomq.search.archive import PLACE
from doomq.search.survey import Survey
from doomq.workers import scouting
from doomq.workers.pool import Pool

log = logging.getLogger("doomq")
PLANS, REHEARSALS = 12, 6  # at most; of each
_SHORT_HOLDUP = 80  # tics, as at a door
PROBE_STEPS = 4000
ADVICE = "try a higher search, or shaping that leads towards the goal"


class Search:
    def __init__(self, blueprint: Blueprint, seed: int, pool: Pool) -> None:
        self._blueprint, self._seed, self._pool = blueprint, seed, pool
        self.surveys: dict[str, Survey] = {}
        self.budget = 0  # steps for each map

    @property
    def steps(self) -> int:
        return sum(survey.findings.steps for survey in self.surveys.values())

    @property
    def has_routes(self) -> bool:
        return any(survey.findings.goal_at is not None for survey in self.surveys.values())

    def begin_if_needed(self, check: Callable[[], None]) -> None:
        env, recipe = self._blueprint.env, self._blueprint.recipe
        if not (maps := env.searchable_maps if recipe.search else []):
            return
        if not env.scenario.is_level:
            probe = seeds.training_episode(self._seed, recipe.players, 0), min(PROBE_STEPS, recipe.steps)
            if any(paid for _, paid in self._pool.map(scouting.pays_on_the_way, [probe], check=check)):
                return
        self.surveys, self.budget = {name: Survey(name) for name in maps}, math.ceil(recipe.search * recipe.steps)

    def unfinished(self) -> str | None:
        """The map whose turn it is."""
        going = (
            name
            for name, survey in self.surveys.items()
            if not survey.exhausted and survey.findings.steps < self.budget
        )
        return next(going, None)

    def play_round(self, map_name: str) -> None:
        survey = self.surveys[map_name]
        planned = survey.plan_round(self._seed)
        trails = dict(self._pool.map(scouting.excursion, [(departure,) for _, departure in planned]))
        for index, (origin, departure) in enumerate(planned):
            survey.add(origin, departure, trails[index])

    def status(self, map_name: str) -> str:
        survey = self.surveys[map_name]
        found = survey.findings
        goal = "no goal yet" if found.goal_at is None else f"the goal found at step {found.goal_at:,}"
        return f"searching {map_name}: step {found.steps:,}, {len(survey.archive.places):,} places, {goal}"

    def conclude(self) -> dict[str, Any]:
        """Hand the routes to the workers. Gives what a drawing of each map needs."""
        routes, drawings = {}, {}
        for name, survey in self.surveys.items():
            found = survey.findings
            ((_, walls),) = self._pool.map(scouting.walls, [(name,)])
            places = np.unique((np.array(list(survey.archive.places))[:, :2] + 0.5) * PLACE[:2], axis=0)
            drawings[name] = {"walls": walls, "places": places.tolist(), "route": []}
            if found.goal_at is None:
                why = "no new place is left in reach" if survey.exhausted else "its steps ran out"
                log.warning(
                    "the search found no goal in %s in %s steps, and %s; %s", name, f"{found.steps:,}", why, ADVICE
                )
                continue
            routes[name], drawings[name]["route"] = self._rehearsed_plan(name)
        self._pool.follow(routes)
        return drawings

    def _rehearsed_plan(self, map_name: str) -> tuple[Route, list[list[float]]]:
        """A move that was made once may have needed luck, such as a door that happened to be open."""
        from doomq.search.routes import Planner  # SciPy is slow to import

        survey = self.surveys[map_name]
        planner = Planner(survey.moves, self._blueprint.env.landmarks(map_name))
        worth = abs(survey.findings.worth * self._blueprint.recipe.scenario_reward) or 1.0
        tried = []
        for attempt in range(PLANS):
            plan = planner.plan(survey.findings.passed, worth)
            players = self._blueprint.recipe.players
            episodes = [
                seeds.training_episode(self._seed, players, attempt * REHEARSALS + n) for n in range(REHEARSALS)
            ]
            ((_, rehearsals),) = self._pool.map(scouting.rehearse, [(map_name, plan[0], episodes)])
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
                "steps": survey.findings.steps,
                "places": len(survey.archive.places),
                "goal_at": survey.findings.goal_at,
            }
            for name, survey in self.surveys.items()
        }

    def export(self) -> tuple[dict[str, Any], Weights]:
        states, arrays = {}, Weights()
        for name, survey in self.surveys.items():
            states[name], own = survey.export()
            arrays |= {f"{name}/{key}": array for key, array in own.items()}
        return {"budget": self.budget, "surveys": states}, arrays

    def restore(self, state: dict[str, Any], arrays: Weights) -> None:
        self.budget, self.surveys = state["budget"], {name: Survey(name) for name in state["surveys"]}
        for name, survey in self.surveys.items():
            survey.restore(state["surveys"][name], within(arrays, f"{name}/"))
