"""Walking a route as its signposts advise, to see where its moves are hard to repeat. No network takes part."""

import math
from typing import NamedTuple

import numpy as np

from doomq.env.config import EnvConfig
from doomq.env.engine import Engine
from doomq.env.levels import Level
from doomq.policy.exploration import AS_GOOD
from doomq.teacher.effects import effects_of
from doomq.teacher.route import PATIENCE, STRIDE, Guide, Route
from doomq.teacher.walker import Position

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
