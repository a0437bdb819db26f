"""What the parts of doomq need of each other. Read this page first, and then training/loop.py.

Shapes: T steps of B sequences. An action is one choice from each group, and `choices` counts those of all groups.
"""

from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from doomq.experience import Episode, Weights
from doomq.spec import Action, Spec

if TYPE_CHECKING:
    from torch import Tensor


class Env(Protocol):
    """One game. An episode follows from its seed and its actions alone, so any engine can take it over."""

    spec: Spec
    over: bool
    terminal: bool  # it is over, and nothing follows: a timeout is not terminal
    advice: np.ndarray | None  # a teacher's costs [choices] for the next action

    def reset(self, seed: int, actions: Iterable[Action] = (), shaped: bool = True, taught: bool = False) -> None: ...

    def step(self, action: Action) -> float:
        """Gives the training reward."""

    def episode(self) -> Episode:
        """Its measures, which no training reward touches."""


class Network(Protocol):
    """Encoder, core and head."""

    def __call__(self, frames: "Tensor", inputs: "Tensor", first: "Tensor", state: "Tensor") -> "tuple[Tensor, Tensor]":
        """Sequences [T, B, ...] to outputs [T, B, choices, K], and the core's state after them."""

    def action_values(self, outputs: "Tensor") -> "Tensor":
        """[T, B, choices]. The agent takes the highest in each group."""


class Loss(Protocol):
    def __call__(self, batch: Any, features: "Tensor") -> "Tensor":
        """One number, or one for each step [T, B]. The learner sums its losses; `batch` is a `Minibatch`."""


class Lesson(Protocol):
    """A teacher's part in one episode."""

    def __call__(self) -> np.ndarray:
        """Called once for each observation: a cost for each choice. Each group's cheapest are advised."""


class Teacher(Protocol):
    """Anything that advises: our rules, a user's function, another agent. Its score decides how much it counts."""

    @property
    def name(self) -> str: ...

    @property
    def needs(self) -> Collection[str]:
        """Of the engine: any of "labels", "objects" and "sectors"."""

    def begin(self, env: Any) -> Lesson: ...


class Stateful(Protocol):
    """Whatever a checkpoint has to hold. Random generators are not among them: seeds.py derives each from a counter."""

    def state_dict(self) -> tuple[dict[str, Any], Weights]:
        """JSON and arrays."""

    def load_state_dict(self, state: dict[str, Any], arrays: Weights) -> None: ...
