"""What the trainer and its workers say to each other."""

from typing import NamedTuple

import numpy as np

from doomq.experience import Episode, Sight, Situation, Steps


class Assignment(NamedTuple):
    player: int
    steps: int
    situation: Situation
    stake: float  # the unit of the hints


class Harvest(NamedTuple):
    steps: Steps
    episodes: list[Episode]
    situation: Situation
    stake: float  # the assignment's, or a larger one that these steps showed


class Question(NamedTuple):
    """From a worker that has no weights: what are the action values, and the next memory?"""

    turn: int  # within the chunk
    sight: Sight


class Exam(NamedTuple):
    """How a test episode is played."""

    epsilon: float
    dropout: bool = False


class Playthrough(NamedTuple):
    episode: Episode
    actions: list[int]
    values: np.ndarray  # [steps, actions]
