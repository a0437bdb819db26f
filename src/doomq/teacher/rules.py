"""Our own teacher: it follows a route if a search has found one, aims, and runs errands."""

from dataclasses import dataclass

import numpy as np

from doomq.env.env import Env
from doomq.env.labels import Sight, enemy_kinds
from doomq.env.variables import Variables
from doomq.interfaces import Lesson
from doomq.teacher import aiming, errands
from doomq.teacher.effects import effects_of
from doomq.teacher.route import Guide


@dataclass(frozen=True)
class Rules:
    aims: bool
    runs_errands: bool
    has_route: bool = False

    @property
    def name(self) -> str:
        parts = ["the route"] * self.has_route + ["aiming"] * self.aims + ["errands"] * self.runs_errands
        return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))

    @property
    def needs(self) -> list[str]:
        return ["labels"] * self.aims + ["objects"] * self.runs_errands

    def begin(self, env: Env) -> Lesson:
        effects, kinds = effects_of(env.spec, env.config.frame_skip), enemy_kinds(env.level.bots)
        variables = Variables({*aiming.NEEDS, *errands.NEEDS * self.runs_errands}, ())
        guide = next((term for term in env.terms if isinstance(term, Guide)), None)
        runner = errands.Errands(env, kinds) if self.runs_errands and not guide else None
        fighter = aiming.Aiming()

        def advise() -> np.ndarray:
            costs = guide.costs(effects) if guide else np.zeros_like(effects.fire)
            if not self.aims:
                return costs
            readings = variables.read(env.engine.game)
            aim = fighter(Sight(env.state, kinds), readings, env.tics)
            costs = costs + aim.firing(effects)
            if self.runs_errands:
                costs += errands.arming(effects, errands.better_weapon(readings))
            if guide and guide.signpost:  # a route has the say over moving and turning
                return costs
            way = runner.bearing(env.state, readings, held=aim.advance is False) if runner else None
            moving = aim.walking(effects) if way is None else errands.running(effects, way, aim.bearing is None)
            return costs + aim.turning(effects) + moving

        return advise
