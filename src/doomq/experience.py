"""The step and batch types, and the one indexing convention.

Record t holds what the agent saw, the action that it then took, and the reward that *followed*. Record t + 1 of the
same environment holds what it saw next. An episode ends in one of two ways:

- its last record is `terminal`: nothing follows, and the next record starts another episode;
- it is cut short (a timeout, a lost engine): one more record, not `acted`, holds the last frame to bootstrap from.
"""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from doomq.spec import Spec


def record_type(spec: Spec, state: int, taught: bool) -> np.dtype:
    """Everything about a step but its frame, with `state` numbers of memory."""
    return np.dtype(
        [
            ("seed", "<u4"),  # of the episode
            ("index", "<i4"),  # within the episode; 0 starts one
            ("checksum", "<u4"),  # of the frame
            ("reward", "<f4"),
            ("action", "<i2", (len(spec.groups),)),
            ("acted", "?"),
            ("terminal", "?"),
            ("inputs", "<f4", (len(spec.inputs),)),
            ("labels", "<f4", (len(spec.labels),)),
            ("advice", "?", (sum(spec.sizes) * taught,)),  # the choices that a teacher advised against
            ("state", "<f2", (state,)),  # the memory before this frame was seen
        ]
    )


class Steps(NamedTuple):
    """Records with their frames. Those of one environment are consecutive."""

    frames: Any  # an array, or a tensor on its way to the learner's device
    records: np.ndarray


class Frames(Protocol):
    """Bytes [env, slot, *frame]: a NumPy array, or its like on the learner's device."""

    def __getitem__(self, where: Any, /) -> Any: ...
    def __setitem__(self, where: Any, frames: np.ndarray, /) -> None: ...


class Batch(NamedTuple):
    """B sequences, time first: U steps of burn-in, T to train on, and one frame to bootstrap from."""

    frames: Any  # [U+T+1, B, stack, *frame] bytes, wherever the replay keeps them
    inputs: np.ndarray  # [U+T+1, B, stack * inputs]
    first: np.ndarray  # [U+T+1, B] memory is cleared before this frame
    state: np.ndarray  # [B, state] memory before frame 0
    last_state: np.ndarray  # [B, state] the same before the last frame; empty unless memory is stored
    actions: np.ndarray  # [T, B, groups]
    rewards: np.ndarray  # [T, B]
    terminal: np.ndarray  # [T, B]
    continues: np.ndarray  # [T, B] step t + 1 is an action of the same episode, inside the sequence
    weights: np.ndarray  # [T, B] in the loss; 0 for padding
    labels: np.ndarray  # [T, B, labels]
    advice: np.ndarray  # [T, B, choices] a teacher was against these; empty where there can be none
    anchors: np.ndarray  # [2, B] environment and position of each sequence's last trained step


class PolicyInput(NamedTuple):
    """What B environments' next actions are chosen from."""

    frames: np.ndarray  # [B, stack, *frame]
    inputs: np.ndarray  # [B, stack * inputs]
    memory: np.ndarray  # [B, state], zero at an episode's start


def env_states(envs: int, memory: int) -> np.ndarray:
    """Where each environment is. An episode is its seed and its actions, so this and the replay rebuild its engine."""
    fields = [
        ("episode", "<i8"),
        ("stage", "<i8"),  # of the curriculum, when the episode began
        ("index", "<i8"),  # steps taken in it
        ("taught", "?"),  # whether a teacher takes part in it
        ("scale", "<f8"),  # see `rewards.Step`
        ("memory", "<f4", (memory,)),
    ]
    return np.zeros(envs, fields)


Weights = dict[str, np.ndarray]
"""A network's arrays, by name."""


def within(weights: Weights, prefix: str) -> Weights:
    return {name.removeprefix(prefix): array for name, array in weights.items() if name.startswith(prefix)}


def as_ensemble(latest: Weights, earlier: Sequence[Weights]) -> Weights:
    return latest | {f"snapshot{n}.{name}": array for n, own in enumerate(earlier) for name, array in own.items()}


def members(weights: Weights) -> list[Weights]:
    """The networks of an ensemble, the latest first. Any other agent is an ensemble of one."""
    earlier = itertools.takewhile(bool, (within(weights, f"snapshot{n}.") for n in itertools.count()))
    return [{name: array for name, array in weights.items() if not name.startswith("snapshot")}, *earlier]


Episode = dict[str, Any]
"""One played episode: its seed and its measures."""
