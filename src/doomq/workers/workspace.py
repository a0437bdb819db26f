"""What a worker keeps between jobs. A job is any module-level function that takes this first."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from doomq.advice import Effects, effects_of
from doomq.env.config import EnvConfig
from doomq.env.env import Env
from doomq.env.guide import Route
from doomq.env.scout import Scout
from doomq.experience import Weights
from doomq.network.architecture import Architecture
from doomq.policy.fast import Policy
from doomq.workers.buffers import Buffers
from doomq.workers.messages import CollectorConfig


@dataclass
class Workspace:
    config: EnvConfig
    architecture: Architecture
    envs: list[Env]  # for training
    shared_file: int
    tell: Callable[[Any], None] = lambda _: None  # the trainer, in the middle of a job
    hear: Callable[[], Any] = list  # its answer
    _buffers: Buffers | None = None
    _scouting: tuple[str, Scout] | None = None  # one map at a time

    @cached_property
    def spare(self) -> Env:
        """Apart from the training ones, so that evaluations never disturb them. It has no labels."""
        return Env(replace(self.config, view=replace(self.config.view, labels=())))

    @cached_property
    def policy(self) -> Policy:
        return Policy(self.architecture)

    @cached_property
    def effects(self) -> Effects:
        return effects_of(self.config.view.spec, self.config.frame_skip)

    def buffers(self, config: CollectorConfig) -> Buffers:
        self._buffers = self._buffers or Buffers(self.shared_file, self.architecture, config)
        return self._buffers

    def scout(self, map_name: str) -> Scout:
        if not self._scouting or self._scouting[0] != map_name:
            self.dismiss_scout()
            self._scouting = map_name, Scout(self.config, map_name)
        return self._scouting[1]

    def dismiss_scout(self) -> None:
        if self._scouting:
            self._scouting[1].engine.kill()
        self._scouting = None


def ready(_: Workspace) -> None:
    """Answering is the job."""


def follow(workspace: Workspace, routes: Mapping[str, Route]) -> None:
    """Before any training episode has begun."""
    workspace.config = replace(workspace.config, routes=routes)
    for env in [*workspace.envs, workspace.spare] if routes else []:
        env.follow(routes)
    workspace.dismiss_scout()


def load(workspace: Workspace, weights: Weights) -> None:
    workspace.policy.load(weights)
