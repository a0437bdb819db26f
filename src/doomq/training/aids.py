"""What training gets beyond the scenario's own reward and what the agent itself sees, and how much each aid counts."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from doomq import seeds
from doomq.build import Blueprint
from doomq.env.hints import Evidence
from doomq.experience import Weights, within
from doomq.interfaces import Stateful
from doomq.recordings.redraw import redraw
from doomq.teacher.given import AgentTeacher
from doomq.teacher.route import RoutePay
from doomq.teacher.rules import Rules
from doomq.teacher.search import Search
from doomq.teacher.trial import Fading, Trial, hold_trial
from doomq.workers.messages import Ending, Guidance
from doomq.workers.pool import Pool

log = logging.getLogger("doomq")
_LEADING = 0.5  # the most chunks that a teacher leads: in the others it corrects the pupil's own mistakes
_ALWAYS_USED = {"shaping", "labels", "curriculum", "sight"}
_COPY_TEMPERATURE = 0.07  # a greedy copy of recordings can run into one wall for a whole episode


class Aids:
    """Those of one scenario."""

    def __init__(self, blueprint: Blueprint, game: int, seed: int, pool: Pool) -> None:
        self._blueprint, self._recipe, self._game, self._seed, self._pool = (
            blueprint,
            blueprint.recipe,
            game,
            seed,
            pool,
        )
        self._config = config = blueprint.envs[game]
        self.search = Search(blueprint.recipe, seed, pool, game)
        self._evidence = config.hints and Evidence(config.hints)
        self._fading: Fading | None = None
        self.clone: Weights = {}  # a network that copies the demonstrations
        self.teaches = False  # or has taught
        self._stage, self._scale = 0, 0.0  # of the curriculum, at the last trial; of the reward
        self._has_control = len(range(game, self._recipe.players, len(blueprint.envs))) > 1  # which plays alone

    @property
    def trial(self) -> Trial | None:
        return self._fading.trial if self._fading else None

    @property
    def weight(self) -> float:
        """The teacher's, from 1 to 0."""
        return self._fading.weight if self._fading else 0.0

    def used(self) -> set[str]:
        config = self._config
        used = {
            "demonstrations" if self.clone else "teacher": self.teaches,
            "search": self.search.maps,
            "hints": config.hints and self._scale,
            "shaping": self.search.has_paid_routes and self._recipe.route_reward,
        }
        return {aid for aid in used if used[aid]} | {*self._blueprint.aids} & _ALWAYS_USED

    def prepare(self, is_new: bool, say: Callable[[str], None], check: Callable[[], None]) -> Iterator[str]:
        """Search, and learn from any recordings. It gives its status wherever the run may be saved or stopped."""
        config, recipe, search = self._config, self._recipe, self.search
        if is_new and not search.maps:
            search.begin_if_needed(check)
            if search.maps:
                say("reward is rare here, so the run searches for a goal and then learns the way there")
        while map_name := search.unfinished():
            search.play_round(map_name)
            yield search.status(map_name)
        for map_name in search.maps:
            say(search.status(map_name))
        if routes := search.conclude():
            at = 1 + bool(config.hints)  # which go by the scenario's own reward alone
            config = replace(
                config, terms=[*config.terms[:at], RoutePay(routes, recipe.route_reward), *config.terms[at:]]
            )
            if recipe.teacher in ("auto", "route"):
                rules = config.teacher if isinstance(config.teacher, Rules) else Rules(False, False)
                config = replace(config, teacher=replace(rules, has_route=True))
        is_idle = recipe.search and config.searchable_maps and not search.has_paid_routes
        if is_new and is_idle and "route_reward" in self._blueprint.chosen:
            log.warning("route_reward has no effect, because the run has no route to the end of an episode")
        if recordings := self._blueprint.recordings:
            self.clone = self.clone or self._imitate(recordings, say, check)
            name = f"a copy of {len(recordings)} recorded episodes"
            clone = AgentTeacher(name, config.view, self._blueprint.architecture, self.clone, _COPY_TEMPERATURE)
            config = replace(config, teacher=clone)
        if config is not self._config:
            self._config = config
            self._pool.reconfigure(self._game, config)

    def try_teacher(self, stage: int, say: Callable[[str], None], check: Callable[[], None]) -> bool:
        """At the start, and again at each stage of a curriculum, whose scores differ. Whether there was a trial."""
        if not self._config.teacher or (self.trial and (stage == self._stage or not self.teaches)):
            return False
        stages = len(self._config.stages)
        seed_of = partial(seeds.training_episode, self._seed, self._recipe.players, stage=stage, stages=stages)
        trial = hold_trial(self._pool, self._game, seed_of, self._recipe.steps, check)
        self._stage, self.teaches = stage, self.teaches or trial.kept
        self._fading = Fading(trial, trial.random)
        is_ours = isinstance(self._config.teacher, Rules)
        (say if trial.kept or is_ours else log.warning)(trial.verdict(self._config.measure))
        return True

    def guidance(self) -> Guidance:
        quarters = 0 if not (self._fading and self.weight) else 3 if self._fading.beginner else 1
        leading = _LEADING * self.weight * self._has_control
        return Guidance(quarters, leading, self._evidence.weights.tolist() if self._evidence else [])

    def follow(self, ended: Sequence[Ending], scale: float) -> None:
        self._scale = scale
        if self._evidence:
            self._evidence.add([own.moments for own in ended if own.moments is not None], scale)
        for own in ended:
            if self._fading and own.stage >= self._stage and (not self._has_control or "taught" not in own.episode):
                self._fading.follow(own.episode[self._config.measure])

    def review(self) -> None:
        if self._fading:
            self._fading.review()

    def state_dict(self) -> tuple[dict[str, Any], Weights]:
        state: dict[str, Any] = {"stage": self._stage, "scale": self._scale, "teaches": self.teaches}
        state["fading"] = self._fading and asdict(self._fading)
        arrays = {f"clone/{name}": array for name, array in self.clone.items()}
        for name, part in self._parts().items():
            state[name], own = part.state_dict()
            arrays |= {f"{name}/{key}": array for key, array in own.items()}
        return state, arrays

    def load_state_dict(self, state: dict[str, Any], arrays: Weights) -> None:
        self._stage, self._scale, self.clone = state["stage"], state["scale"], within(arrays, "clone/")
        self.teaches = state["teaches"]
        if fading := state["fading"]:
            self._fading = Fading(**fading | {"trial": Trial(**fading["trial"])})
        for name, part in self._parts().items():
            if name in state:
                part.load_state_dict(state[name], within(arrays, f"{name}/"))

    def _parts(self) -> dict[str, Stateful]:
        return {"search": self.search} | ({"hints": self._evidence} if self._evidence else {})

    def _imitate(self, recordings: Sequence[Any], say: Callable[[str], None], check: Callable[[], None]) -> Weights:
        from doomq.recordings.imitation import imitate  # and with it torch

        say(f"learning to copy {len(recordings)} recorded episodes")
        drawn = dict(self._pool.map(redraw, [(own,) for own in recordings], check=check, game=self._game))
        seed = seeds.derive(self._seed, seeds.Stream.IMITATION)
        return imitate(self._blueprint.architecture, [drawn[index] for index in sorted(drawn)], seed)
