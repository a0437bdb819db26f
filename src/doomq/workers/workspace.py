"""What a worker keeps between jobs. A job is any module-level function that takes this first."""

import contextlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

from doomq.env.config import EnvConfig
from doomq.env.engine import EngineFailure
from doomq.env.env import Env
from doomq.experience import Weights
from doomq.network.architecture import Architecture
from doomq.policy.fast import Policy
from doomq.workers.buffers import Buffers
from doomq.workers.messages import CollectorConfig, is_taught

Kept = TypeVar("Kept")


@dataclass
class Workspace:
    configs: list[EnvConfig]  # one for each scenario of the run
    architecture: Architecture
    envs: list[Env]  # for training
    shared_file: int
    tell: Callable[[Any], None] = lambda _: None  # the trainer, in the middle of a job
    hear: Callable[[], Any] = list  # its answer
    game: int = 0  # the scenario that the present job is about
    first: int = 0  # the place of `envs` among the run's
    _spares: dict[int, Env] = field(default_factory=dict)
    _kept: tuple[Any, Any] | None = None
    _buffers: Buffers | None = None

    @property
    def config(self) -> EnvConfig:
        return self.configs[self.game]

    @property
    def spare(self) -> Env:
        """Apart from the training ones, so that evaluations never disturb them."""
        if self.game not in self._spares:
            self._spares[self.game] = Env(self.config, shaped=False)
        return self._spares[self.game]

    @cached_property
    def policy(self) -> Policy:
        return Policy(self.architecture)

    def hold(self, wanted: range) -> None:
        """Have these of the run's environments, and no others."""
        held, games = dict(enumerate(self.envs, self.first)), len(self.configs)
        for env in held.keys() - wanted:
            with contextlib.suppress(EngineFailure):  # it has been killed by then
                held[env].engine.close()
        if new := [env for env in wanted if env not in held]:
            with ThreadPoolExecutor(2) as starter:
                started = starter.map(lambda env: Env(self.configs[env % games], taught=is_taught(env, games)), new)
                held |= zip(new, started, strict=True)
        self.envs, self.first = [held[env] for env in wanted], wanted.start

    def buffers(self, config: CollectorConfig) -> Buffers:
        self._buffers = self._buffers or Buffers(self.shared_file, self.architecture, config)
        return self._buffers

    def keep(self, make: Callable[[EnvConfig, str], Kept], map_name: str) -> Kept:
        """Something with an engine of its own on one map. It is closed when another is asked for."""
        if not self._kept or self._kept[0] != (make, self.game, map_name):
            if self._kept:
                self._kept[1].close()
            self._kept = (make, self.game, map_name), make(self.config, map_name)
        return self._kept[1]


def ready(_: Workspace) -> None:
    """Answering is the job."""


def in_game(workspace: Workspace, game: int, job: Callable[..., Any], *arguments: Any) -> Any:
    workspace.game = game
    return job(workspace, *arguments)


def reconfigure(workspace: Workspace, game: int, config: EnvConfig) -> None:
    """With other terms or another teacher, before any training episode has begun."""
    for env in [*workspace.envs, *workspace._spares.values()]:
        if env.config is workspace.configs[game]:
            env.config = config
    workspace.configs[game] = config


def load(workspace: Workspace, weights: Weights) -> None:
    workspace.policy.load(weights)
