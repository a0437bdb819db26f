"""The step and batch types, and the one indexing convention.

Record t holds what the player saw, the action that it then took, and the reward that *followed*. Record t + 1 of the
same player holds what it saw next. An episode ends in one of two ways:

- its last record is `terminal`: nothing follows, and the next record starts another episode;
- it is cut short (a timeout, a lost engine): one more record, not `acted`, holds the last frame to bootstrap from.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np


def record_type(inputs: int, state: int) -> np.dtype:
    """Everything about a step but its frame, with `inputs` numbers beside the picture and `state` of memory."""
    return np.dtype(
        [
            ("seed", "<u4"),  # of the episode
            ("index", "<i4"),  # within the episode; 0 starts one
            ("checksum", "<u4"),  # of the frame
            ("reward", "<f4"),
            ("action", "<i2"),
            ("acted", "?"),
            ("terminal", "?"),
            ("inputs", "<f4", (inputs,)),
            ("state", "<f2", (state,)),  # the memory before this frame was seen
        ]
    )


class Steps(NamedTuple):
    """Consecutive records of one player."""

    frames: np.ndarray
    records: np.ndarray


class Frames(Protocol):
    """Bytes [player, slot, *frame]: a NumPy array, or its like on the learner's device."""

    def __getitem__(self, where: Any, /) -> Any: ...
    def __setitem__(self, where: Any, frames: np.ndarray, /) -> None: ...


class Batch(NamedTuple):
    """B sequences, time first: U steps of burn-in, T to train on, and one frame to bootstrap from."""

    frames: Any  # [U+T+1, B, stack, *frame] bytes, wherever the replay keeps them
    inputs: np.ndarray  # [U+T+1, B, stack * inputs]
    first: np.ndarray  # [U+T+1, B] memory is cleared before this frame
    state: np.ndarray  # [B, state] memory before frame 0
    actions: np.ndarray  # [T, B]
    rewards: np.ndarray  # [T, B]
    terminal: np.ndarray  # [T, B]
    continues: np.ndarray  # [T, B] step t + 1 is an action of the same episode, inside the sequence
    weights: np.ndarray  # [T, B] in the loss; 0 for padding
    anchors: np.ndarray  # [2, B] player and position of each sequence's last trained step


class PolicyInput(NamedTuple):
    """What B players choose their next actions from."""

    frames: np.ndarray  # [B, stack, *frame]
    inputs: np.ndarray  # [B, stack * inputs]
    memory: np.ndarray  # [B, state], zero at an episode's start


@dataclass
class EnvState:
    """Where a player is. An episode is its seed and its actions, so this rebuilds the engine."""

    memory: np.ndarray
    episode: int = 0
    actions: list[int] = field(default_factory=list)


class Layout(NamedTuple):
    """What an agent presses and reads, once its recipe has met a scenario."""

    buttons: tuple[str, ...]
    actions: tuple[tuple[int, ...], ...]
    variables: tuple[str, ...]
    inputs: int  # numbers beside each frame


Weights = dict[str, np.ndarray]
"""A network's arrays, by name."""

Episode = dict[str, float]
"""One played episode: seed, return, kills, tics, mean_health and shots."""
