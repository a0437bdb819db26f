"""One of our environments with a Gymnasium face. Its engine lives in a worker, which leaves nothing behind."""

import itertools
import logging
import math
import os
import weakref
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from doomq import seeds
from doomq.arguments import whole
from doomq.build import Blueprint
from doomq.env.camera import TICS_PER_SECOND
from doomq.env.scenario import load_scenario
from doomq.errors import InputError, unknown
from doomq.machine import allowed_cores
from doomq.training.plan import plan_run
from doomq.workers.pool import Pool
from doomq.workers.stepping import Moment, advance, go_on

log = logging.getLogger("doomq")
SMALLEST_SIDE = 36  # that the usual Atari convolutions accept
ID = "doomq/Doom-v0"
RENDER_MODES = ["rgb_array"]
_made = itertools.count()


def make_env(
    scenario: str | Path,
    *,
    recipe: str | Path = "fast",
    settings: Mapping[str, Any] | None = None,
    render_mode: str | None = None,
) -> "DoomEnv":
    """The recipe's observations, actions and training reward, as a `gymnasium.Env`."""
    if render_mode not in (None, *RENDER_MODES):
        raise unknown("render_mode", str(render_mode), RENDER_MODES)
    blueprint = plan_run(load_scenario(scenario), recipe, settings or {})
    if blueprint.recipe.curriculum:
        log.warning("curriculum has no effect, because an environment has no run whose steps it could follow")
    for name in {"teacher", "demonstrations"} & set(blueprint.chosen):
        if getattr(blueprint.recipe, name) not in ("", "none"):
            log.warning("%s has no effect, because it advises doomq's own learner", name)
    env = replace(
        blueprint.env, teacher=None, stages=blueprint.env.stages[-1:], view=replace(blueprint.env.view, labels=())
    )
    for note in blueprint.notes:
        log.warning("%s", note)
    made = DoomEnv(replace(blueprint, envs=(env,)), render_mode)
    asked = {"scenario": scenario, "recipe": recipe, "settings": settings, "render_mode": render_mode}
    made.spec = replace(gymnasium.spec(ID), kwargs=asked)  # from which gymnasium.make builds another
    return made


make_env.metadata = {"render_modes": RENDER_MODES}  # type: ignore[attr-defined]  # gymnasium.make looks for it here
gymnasium.register(ID, "doomq.gymnasium_env:make_env")


class DoomEnv(gymnasium.Env):
    def __init__(self, blueprint: Blueprint, render_mode: str | None = None) -> None:
        self.render_mode = render_mode
        self.metadata = {"render_modes": RENDER_MODES, "render_fps": TICS_PER_SECOND / blueprint.env.frame_skip}
        spec, (channels, *sides) = blueprint.architecture.spec, blueprint.architecture.picture_shape
        self._repeats = [math.ceil(SMALLEST_SIDE / side) for side in sides]
        spaces: dict[str, gymnasium.Space] = {
            "picture": gymnasium.spaces.Box(0, 255, (channels, *np.multiply(sides, self._repeats)), np.uint8)
        }
        if inputs := len(spec.inputs) * blueprint.architecture.frame_stack:
            spaces["inputs"] = gymnasium.spaces.Box(-(2.0**31), 2.0**31, (inputs,), np.float32)
        self.observation_space = gymnasium.spaces.Dict(spaces)
        sizes = list(spec.sizes)
        self.action_space = gymnasium.spaces.MultiDiscrete(sizes) if sizes[1:] else gymnasium.spaces.Discrete(sizes[0])
        cores = allowed_cores()
        pool = Pool(blueprint.env, blueprint.architecture, [cores[(os.getpid() + next(_made)) % len(cores)]], [1])
        self._worker, self._close = pool.collectors[0], weakref.finalize(self, pool.close)
        self._moment: Moment | None = None
        self._screen: np.ndarray | None = None
        self._scale = 0.0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """`seed` starts the episode that `doomq eval --seed` does. Those after it are drawn from the training range."""
        seed = None if seed is None else whole("seed", seed, 0, 2**128)
        super().reset(seed=seed)
        if options:
            raise InputError(f"reset takes no options, and was given {', '.join(options)}")
        if seed is None:
            seed = int(self.np_random.integers(seeds.TRAINING.start, seeds.TRAINING.stop))
        else:
            self._scale = 0.0
        self._moment = Moment(seed % 2**32, [])
        return self._advance(self._moment, None)[0], {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if not self._moment:
            raise InputError("the episode has ended, or none has begun; call reset()")
        if not self.action_space.contains(action):
            raise InputError(f"{action!r} is not an action of {self.action_space}")
        return self._advance(self._moment, tuple(np.ravel(action).tolist()))

    def render(self) -> Any:
        """The whole screen, as the recipe has the engine draw it."""
        if self.render_mode is None:
            return log.warning('render has nothing to give; make the environment with render_mode="rgb_array"')
        if self._screen is None:
            raise InputError("no episode has begun; call reset()")
        return np.dstack([self._screen] * (3 if self._screen.ndim == 2 else 1))

    def close(self) -> None:
        self._close()

    def _advance(self, moment: Moment, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if not self._close.alive:
            raise InputError("the environment is closed")
        stepped, rest = None, (self._scale, self.render_mode is not None)
        if action:
            self._worker.ask(go_on, moment.seed, len(moment.actions), action, *rest)
            stepped = self._worker.answer()
        if not stepped:
            self._worker.ask(advance, moment, action, *rest)
            stepped = self._worker.answer()
        picture, inputs, reward, terminal, episode, self._scale, self._screen = stepped
        moment.actions.extend([action] if action else [])
        self._moment = None if episode else moment
        observation = {"picture": picture.repeat(self._repeats[0], 1).repeat(self._repeats[1], 2)}
        observation |= {"inputs": inputs} if len(inputs) else {}
        return observation, reward, terminal, bool(episode) and not terminal, {"score": episode} if episode else {}
