"""What a worker keeps between jobs. A job is any module-level function that takes this first."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from doomq.env.env import Env, EnvConfig
from doomq.experience import Weights
from doomq.network.architecture import Architecture
from doomq.policy.fast import Policy
from doomq.workers.messages import Note, Question


@dataclass
class Workspace:
    config: EnvConfig
    architecture: Architecture
    envs: list[Env]  # for training
    ask_trainer: Callable[[Question], Any]
    tell: Callable[[Note], None] = lambda _: None

    @cached_property
    def spare(self) -> Env:
        """Apart from the training ones, so that evaluations never disturb them. It has no labels."""
        return Env(replace(self.config, view=replace(self.config.view, labels=())))

    @cached_property
    def policy(self) -> Policy:
        return Policy(self.architecture)


def ready(_: Workspace) -> None:
    """Answering is the job."""


def load(workspace: Workspace, weights: Weights) -> None:
    workspace.policy.load(weights)
