"""The places of one map that excursions have reached, and the best known way to each, as in Go-Explore.

Ecoffet and others, "First return, then explore", 2021.
"""

import math
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np

from doomq.teacher.scout import Departure, Leg, Trail

PLACE = (96, 96, 48)  # map units
_STEPS_A_WOUND = 3  # a point of health is worth a detour of this many steps


@dataclass
class Place:
    excursion: int
    step: int
    cost: float  # steps from the start, and wounds
    passed: tuple[int, ...]  # landmarks
    ever: tuple[int, ...] = ()  # the landmarks of this and earlier ways to it
    visits: int = 0  # by excursions, since the last landmark was added


class Archive:
    def __init__(self, map_name: str) -> None:
        self._map = map_name
        self.places: dict[tuple[int, ...], Place] = {}
        # For each: its seed, the episode's seed, and the excursion (or -1) and step that it left from.
        self._excursions: list[tuple[int, int, int, int]] = []

    def choose(self, count: int, rng: np.random.Generator) -> list[Place]:
        """Mostly those that have been visited least."""
        places = list(self.places.values())
        chances = 1 / (1.0 + np.array([place.visits for place in places])) ** 2
        return [Place(*astuple(places[index])) for index in rng.choice(len(places), count, p=chances / chances.sum())]

    def departure(self, origin: Place | None, episode: int, seed: int) -> Departure:
        """Without an origin, it leaves from the start of a new episode."""
        legs, (excursion, step) = [], (origin.excursion, origin.step) if origin else (-1, 0)
        while excursion >= 0:
            legs.append(Leg(self._excursions[excursion][0], step))
            _, episode, excursion, step = self._excursions[excursion]
        return Departure(self._map, episode, legs[::-1], origin.passed if origin else (), seed)

    def add(self, origin: Place | None, departure: Departure, trail: Trail) -> bool:
        """Whether it reached a new place, or an old one with more landmarks passed."""
        source = origin or Place(-1, 0, 0, ())
        self._excursions.append((departure.seed, departure.episode, source.excursion, source.step))
        costs = source.cost + np.arange(len(trail.health)) + _STEPS_A_WOUND * (trail.health[0] - trail.health)
        keys = list(map(tuple, (trail.positions // PLACE).astype(int).tolist()))
        news = False
        for step, (key, cost, count) in enumerate(zip(keys, costs.tolist(), trail.counts.tolist(), strict=True)):
            passed, known = tuple(trail.passed[:count]), self.places.get(key) or Place(-1, 0, math.inf, ())
            as_many, ever = count == len(known.passed), tuple(sorted({*known.ever, *passed}))
            further = known.cost == math.inf or count > len(known.passed) or (as_many and ever != known.ever)
            if further or (as_many and cost < known.cost):
                visits = 0 if further else known.visits
                self.places[key] = Place(len(self._excursions) - 1, step, cost, passed, ever, visits)
                news |= further
        for key in set(keys):
            self.places[key].visits += 1
        return news

    def export(self) -> dict[str, Any]:
        return {
            "places": [(key, *astuple(place)) for key, place in self.places.items()],
            "excursions": self._excursions,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self._excursions = [tuple(excursion) for excursion in state["excursions"]]
        self.places = {
            tuple(key): Place(at, step, cost, tuple(passed), tuple(ever), visits)
            for key, at, step, cost, passed, ever, visits in state["places"]
        }
