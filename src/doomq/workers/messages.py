"""What the trainer and its workers say to each other."""

from typing import NamedTuple

import numpy as np

from doomq.experience import EnvState, Episode, PolicyInput, Steps


class Assignment(NamedTuple):
    player: int
    steps: int
    situation: EnvState
    stake: float  # the unit of the hints


class Rollout(NamedTuple):
    steps: Steps
    episodes: list[Episode]
    situation: EnvState
    stake: float  # the assignment's, or a larger one that these steps showed


class Question(NamedTuple):
    """From a worker that has no weights: what are the action values, and the next memory?"""

    turn: int  # within the chunk
    sight: PolicyInput


class EvaluationOptions(NamedTuple):
    """How a test episode is played."""

    epsilon: float
    dropout: bool = False


class Playthrough(NamedTuple):
    episode: Episode
    actions: list[int]
    values: np.ndarray  # [steps, actions]
