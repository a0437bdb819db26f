"""What the trainer and its workers say to each other."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from doomq.experience import Episode
from doomq.plugins.part import Part

MAX_LOST_IN_A_ROW = 5
Layout = list[tuple[str, str, tuple[int, ...]]]  # of the weights in the shared buffers: names, types and shapes


def is_taught(env: int, games: int, quarters: int = 3) -> bool:
    """Environments take the scenarios in turn. A teacher costs time, and those without it measure the pupil."""
    return env // games % 4 in (0, 2, 3)[:quarters]


@dataclass(frozen=True)
class CollectorConfig:
    record: np.dtype
    players: int
    chunk: int
    exploration: str | Part
    temperature: float
    epsilon_hold: int

    @property
    def slots(self) -> int:
        """The most records that an environment makes in a chunk."""
        return 2 * self.chunk + MAX_LOST_IN_A_ROW


class Guidance(NamedTuple):
    """How much one scenario's aids count in a round."""

    teaching: int = 0  # quarters of the environments, in episodes that begin now
    leading: float = 0.0  # the chance that a taught environment keeps to the advised choices
    hint_weights: list[float] | None = None


class Chunk(NamedTuple):
    """What holds for every environment in one round."""

    config: CollectorConfig
    seed: int  # the run's
    steps_done: int
    epsilon: float
    guidance: list[Guidance]  # for each scenario
    progress: float = 0.0  # the share of the run that is done
    stage: int = 0  # of the curriculum, for episodes that begin now


class Assignment(NamedTuple):
    """One worker's environments."""

    first: int
    steps: np.ndarray  # that each is to take
    states: np.ndarray


class Ending(NamedTuple):
    game: int
    stage: int
    episode: Episode
    moments: np.ndarray | None  # for the hints' evidence


class Rollout(NamedTuple):
    """The frames and records themselves are in the shared buffers."""

    counts: np.ndarray  # of each environment's records
    states: np.ndarray
    ended: list[Ending]
    seconds: float = 0.0  # of play


class ValuesRequest(NamedTuple):
    """From a worker that has no weights: for the action values and next memory of what these rows have seen."""

    turn: int  # within the chunk
    rows: list[int]  # an array takes several times as long to pickle


class ActionsRequest(NamedTuple):
    """From a worker whose engine is not where the run left it: for the last actions of an environment."""

    env: int
    steps: int


class Note(NamedTuple):
    """From a worker in the middle of a long job. It needs no answer."""

    done: int
    total: int
    text: str
