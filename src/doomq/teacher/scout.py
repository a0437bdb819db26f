"""Excursions of random play through a level without its monsters, and rehearsals of a route. No network takes part."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
import vizdoom

from doomq.env.config import EnvConfig
from doomq.env.engine import Engine, EngineFailure, has_left, keep_lists
from doomq.env.env import START_ATTEMPTS
from doomq.env.levels import Level
from doomq.errors import RunError
from doomq.policy.exploration import AS_GOOD
from doomq.spec import Spec
from doomq.teacher.effects import effects_of
from doomq.teacher.landmarks import landmarks_of
from doomq.teacher.route import NEEDS, PATIENCE, STRIDE, Guide, Position, Route, Walker

_CLUMSINESS = 0.05  # the chance of a random choice in each group


class Holdup(NamedTuple):
    """A place beyond which it got no closer for a while."""

    tics: int
    stage: int
    position: Position
    distance: float


class Rehearsal(NamedTuple):
    tics: float  # with more for any way that was left
    worst: Holdup


def rehearse(engine: Engine, level: Level, config: EnvConfig, route: Route, episode: int) -> Rehearsal:
    """Walk the route as its signposts advise, to see where its moves are hard to repeat."""
    game, spec, rng = engine.game, config.view.spec, np.random.default_rng(episode)
    with engine.watched():
        level.begin(game, episode)
    guide, effects, tics = Guide(route, game, config.frame_skip), effects_of(spec, config.frame_skip), 0
    worst = latest = Holdup(0, 0, guide.walker.position, guide.distance)
    while not guide.stalled:
        groups = np.split(guide.costs(effects) + AS_GOOD * rng.random(sum(spec.sizes)), spec.starts[1:])
        action = tuple(int(rng.integers(len(own)) if rng.random() < _CLUMSINESS else own.argmin()) for own in groups)
        with engine.watched():
            game.make_action(spec.press(action), config.frame_skip)
        tics += config.frame_skip
        if game.is_episode_finished():
            break
        guide.follow(spec, action)
        if not guide.waited:
            latest = Holdup(0, route.stage(guide.walker), guide.walker.position, guide.distance)
        worst = max(worst, latest._replace(tics=guide.waited), key=lambda holdup: holdup.tics)
    if guide.nearest < STRIDE:
        return Rehearsal(tics, worst)
    return Rehearsal(tics + PATIENCE + guide.nearest if math.isfinite(guide.nearest) else math.inf, worst)


Result = TypeVar("Result")
STEPS = 200
ENDING_TICS = 35  # a script may pay, and end the episode a moment later
_NOTED = vizdoom.GameVariable.HEALTH, vizdoom.GameVariable.ON_GROUND
_CHANGE = 0.25  # the chance, each step, that a group's choice is drawn again
# How much likelier a choice is for pressing each of these, or a button whose name begins so. Others are not pressed.
_ODDS = {"MOVE_FORWARD": 8, "MOVE_": 0.4, "TURN_": 0.5, "SPEED": 2, "USE": 1, "JUMP": 0.1, "ATTACK": 0.05}


class Leg(NamedTuple):
    """The first steps of an excursion. Its seed gives its actions."""

    seed: int
    steps: int


class Departure(NamedTuple):
    map: str
    episode: int  # its seed
    legs: list[Leg]  # played one after another, they lead to the place
    passed: Sequence[int]  # landmarks
    seed: int


class Trail(NamedTuple):
    positions: np.ndarray  # [steps + 1, 3]
    angles: np.ndarray  # [steps + 1], as are the next two
    health: np.ndarray
    grounded: np.ndarray
    passed: list[int]  # landmarks, in order
    counts: np.ndarray  # [steps + 1] how many of them had been passed
    goal: float | None  # what it paid, if a step after the last position reached one
    ended: bool = True  # the episode, by that goal


class Scout:
    def __init__(self, config: EnvConfig, map_name: str) -> None:
        self._config, self._level = config, Level(map_name, config.stages[-1].skill, 0)
        self._landmarks = landmarks_of(config, map_name)
        self._buttons = functools.lru_cache(4096)(functools.partial(wander, config.view.spec))
        self.engine = Engine(self._new_game, config.engine_deadline)
        self._running = False

    def go(self, departure: Departure) -> Trail:
        return self._surely(lambda: self._go(departure))

    def rehearse(self, route: Route, episode: int) -> Rehearsal:
        return self._surely(lambda: rehearse(self.engine, self._level, self._config, route, episode))

    def close(self) -> None:
        self.engine.close()

    def _surely(self, play: Callable[[], Result]) -> Result:
        for _ in range(START_ATTEMPTS):
            try:
                if not self._running:
                    self.engine.start()
                self._running = False
                result, self._running = play(), True
                return result
            except EngineFailure as error:
                why = str(error)
        raise RunError(f"the engine keeps failing in the search of {self._level.map}: {why}")

    def _new_game(self) -> vizdoom.DoomGame:
        game = self._config.new_game(0, self._level, NEEDS if self._landmarks else ())
        game.add_game_args("-nomonsters")
        game.set_living_reward(0)
        # Nobody looks, so the less that is drawn the better.
        game.set_labels_buffer_enabled(False)
        game.set_screen_format(vizdoom.ScreenFormat.GRAY8)
        game.set_screen_resolution(vizdoom.ScreenResolution.RES_160X120)
        game.set_render_weapon(False)
        return game

    def _go(self, departure: Departure) -> Trail:
        game, tics = self.engine.game, self._config.frame_skip
        earlier = [buttons for leg in departure.legs for buttons in self._buttons(leg.seed)[: leg.steps].tolist()]
        with self.engine.watched():
            self._level.begin(game, departure.episode)
            keep_lists(game)
        for left, buttons in zip(range(len(earlier), 0, -1), earlier, strict=True):
            with self.engine.watched():
                game.set_action(buttons)
                game.advance_action(tics, left == 1)  # drawing is most of a step's cost
        walker, goal = Walker(game, self._landmarks, departure.passed), None

        def row() -> tuple[float, ...]:
            return *walker.position, walker.angle, *map(game.get_game_variable, _NOTED), len(walker.passed)

        rows = [row()]
        for buttons in self._buttons(departure.seed).tolist():
            with self.engine.watched():
                paid = game.make_action(buttons, tics)
            if (goal := self._goal(paid)) is not None or game.is_episode_finished():
                break
            walker.follow()
            rows.append(row())
        if goal is not None and not game.is_episode_finished():
            with self.engine.watched():
                game.make_action([0] * len(buttons), ENDING_TICS)
        table = np.array(rows)
        states = table[:, :3], table[:, 3], table[:, 4], table[:, 5]
        return Trail(*states, walker.passed, table[:, 6].astype(int), goal, game.is_episode_finished())

    def _goal(self, paid: float) -> float | None:
        scenario, left = self._config.scenario, has_left(self.engine.game)
        if scenario.is_level:  # its cfg may pay for what lies on the way
            return paid if left else None
        return paid if paid > 0 or (left and paid == 0 and scenario.rules["living_reward"] < 0) else None


def wander(spec: Spec, seed: int) -> np.ndarray:
    """Buttons [STEPS, buttons]: mostly forwards, with each choice kept for a while."""
    rng, buttons = np.random.default_rng(seed), np.zeros((STEPS, len(spec.buttons)))
    for group in spec.groups:
        chances = np.array([math.prod(map(_odds, spec.buttons, choice)) for choice in group])
        drawn_at = np.maximum.accumulate(np.arange(STEPS) * (rng.random(STEPS) < _CHANGE))
        buttons += np.array(group)[rng.choice(len(group), STEPS, p=chances / chances.sum())[drawn_at]]
    if "USE" in spec.buttons:  # it only acts as it goes down
        buttons[:, spec.buttons.index("USE")] *= rng.random(STEPS) < 0.5
    return buttons


def _odds(button: str, value: float) -> float:
    button = "MOVE_BACKWARD" if value < 0 and button.startswith("MOVE_FORWARD") else button
    return next((odds for start, odds in _ODDS.items() if button.startswith(start)), 1e-9) if value else 1
