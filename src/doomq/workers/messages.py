"""What the trainer and its collecting workers say to each other."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from doomq.experience import EnvState, Episode, Steps


@dataclass(frozen=True)
class CollectorConfig:
    record: np.dtype
    exploration: str
    temperature: float
    epsilon_hold: int


class Chunk(NamedTuple):
    """What holds for every environment in one round."""

    config: CollectorConfig
    seed: int  # the run's
    steps_done: int
    epsilon: float
    stage: int = 0  # of the curriculum, for episodes that begin now
    led: float = 0.0  # the chance that an environment plays this chunk as its route advises
    advised: bool = True  # until the advice on aiming has faded


class Assignment(NamedTuple):
    env: int
    steps: int
    state: EnvState


class Rollout(NamedTuple):
    steps: Steps
    episodes: list[Episode]
    state: EnvState


class Question(NamedTuple):
    """From a worker that has no weights: what are the action values and the next memory, for what is on the board?"""

    turn: int  # within the chunk
    rows: list[int]


class Note(NamedTuple):
    """From a worker in the middle of a long job. It needs no answer."""

    done: int
    total: int
    text: str
