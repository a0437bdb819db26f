"""Train agents to play Doom from the screen, by deep Q-learning. `__all__` is the whole public surface."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from doomq.errors import WINDOWS, InputError, RunError

if TYPE_CHECKING:
    from doomq.evaluation.evaluate import evaluate, load
    from doomq.gymnasium_env import make_env
    from doomq.policy.agent import Agent
    from doomq.report.rows import table
    from doomq.study.sweep import sweep
    from doomq.training.train import Run, resume, train

__all__ = [
    "Agent",
    "InputError",
    "Run",
    "RunError",
    "evaluate",
    "load",
    "make_env",
    "resume",
    "sweep",
    "table",
    "train",
]

# Imported on first use, so that `doomq --help` does not wait for torch.
_HOMES = {
    "Agent": "policy.agent",
    "evaluate": "evaluation.evaluate",
    "load": "evaluation.evaluate",
    "make_env": "gymnasium_env",
    "Run": "training.train",
    "sweep": "study.sweep",
    "table": "report.rows",
    "resume": "training.train",
    "train": "training.train",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'doomq' has no attribute {name!r}")
    if sys.platform == "win32":
        raise InputError(WINDOWS)
    return getattr(import_module(f"doomq.{_HOMES[name]}"), name)
