"""The teachers that a user gives: a function of theirs, or another agent. Both say which buttons to press."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

import cv2
import numpy as np
import vizdoom

from doomq import seeds
from doomq.arguments import plain
from doomq.env.env import Env
from doomq.env.observations import Observer, View
from doomq.errors import InputError, unknown
from doomq.experience import Weights
from doomq.interfaces import Lesson
from doomq.network.architecture import Architecture
from doomq.plugins.part import Part
from doomq.policy.exploration import greedy
from doomq.policy.fast import Policy, policy_input
from doomq.spec import Spec


def costs_of(spec: Spec, wanted: Mapping[str, float]) -> np.ndarray:
    """How far each choice is from pressing these buttons so. It has no view on the others."""
    columns = [spec.buttons.index(button) for button in wanted]
    return abs(_presses(spec)[:, columns] - list(wanted.values())).sum(1)


@functools.cache
def _presses(spec: Spec) -> np.ndarray:
    return np.array(spec.choices, float)


@dataclass(frozen=True)
class FunctionTeacher:
    part: Part
    needs = ("labels",)

    @property
    def name(self) -> str:
        return self.part.name

    def begin(self, env: Env) -> Lesson:
        function = self.part.make()  # a class gives each episode a new object
        return lambda: costs_of(env.spec, self._checked(self.part.call(function, env.state), env.spec))

    def _checked(self, answer: Any, spec: Spec) -> dict[str, float]:
        if not isinstance(answer := {} if answer is None else answer, Mapping):
            raise self.part.problem(f'gave {answer!r:.80}, and must give buttons by name, such as {{"ATTACK": 1}}')
        wanted = {str(getattr(button, "name", button)).upper(): plain(value) for button, value in answer.items()}
        for button, value in wanted.items():
            if button not in spec.buttons:
                raise self.part.problem(f"gave an {unknown('button', button, spec.buttons)}")
            if not isinstance(value, int | float) or not abs(value) < 1e9:
                raise self.part.problem(f"gave {value!r:.80} for {button}, and must give a number")
        return wanted


@dataclass(frozen=True)
class AgentTeacher:
    """It looks at its pupil's screen, in its own way, and remembers its pupil's actions as its own."""

    name: str
    view: View
    architecture: Architecture
    weights: Weights = field(compare=False, repr=False)
    temperature: float = 0.0  # above 0, it draws its choices
    needs = ()

    def check(self, pupil: View) -> None:
        if not set(self.view.buttons) & set(pupil.buttons):
            raise InputError(f"the teacher {self.name} presses none of this scenario's buttons")
        for buffer in set(self.view.buffers) - set(pupil.buffers):
            raise InputError(f"the teacher {self.name} needs {buffer}, which its pupil has not; add it to buffers")

    @functools.cached_property
    def _policy(self) -> Policy:
        return Policy(self.architecture).load(self.weights)

    def begin(self, env: Env) -> Lesson:
        own, observer = self.view.spec, Observer(self.view)
        shared = [button for button in own.buttons if button in env.spec.buttons]
        memory = np.zeros((1, self._policy.memory_size), np.float32)
        rng = np.random.default_rng([env.seed, seeds.Stream.IMITATION])

        def among(spec: Spec, pressed: list[float]) -> dict[str, float]:
            return {button: pressed[spec.buttons.index(button)] for button in shared}

        def advise() -> np.ndarray:
            nonlocal memory
            last = None
            if env.actions:
                last = tuple(greedy(-costs_of(own, among(env.spec, env.spec.press(env.actions[-1])))[None], own)[0])
            observer.observe(self._seen(env), last)
            values, memory = self._policy(policy_input(self.architecture, [observer], memory))
            values = values + self.temperature * rng.gumbel(size=values.shape)
            return costs_of(env.spec, among(own, own.press(tuple(greedy(values, own)[0]))))

        return advise

    def _seen(self, env: Env) -> Any:
        state, view = env.state, self.view
        seen = {f"{name}_buffer": getattr(state, f"{name}_buffer") for name in ("screen", *view.buffers)}
        for name in seen.keys() - {"audio_buffer"}:
            seen[name] = cv2.resize(seen[name], view.screen_shape[1::-1], interpolation=cv2.INTER_AREA)
            if view.grey != env.config.view.grey and name in ("screen_buffer", "automap_buffer"):
                seen[name] = cv2.cvtColor(seen[name], cv2.COLOR_RGB2GRAY if view.grey else cv2.COLOR_GRAY2RGB)
        variables = [env.engine.game.get_game_variable(getattr(vizdoom.GameVariable, name)) for name in view.variables]
        return SimpleNamespace(**seen, game_variables=np.array(variables), tic=state.tic)
