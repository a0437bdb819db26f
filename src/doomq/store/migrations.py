"""Checkpoints of earlier formats, brought up to today's as they are read."""

from typing import Any

import numpy as np

from doomq.experience import Weights


def upgrade_checkpoint(found: int, state: dict[str, Any], parts: dict[str, Weights]) -> None:
    if found < 3:
        # An action was one number, and one stake served every environment.
        replay, players = parts["replay"], parts["players"]
        replay |= {name: replay[name][..., None] for name in ("action", "journal")}
        replay["labels"] = np.zeros((*replay["seed"].shape, 0), np.float32)
        players |= {name: array[:, None] for name, array in players.items() if name.endswith(".actions")}
        state["stakes"] = [state["tally"].pop("stake", 0.0)] * len(state["episodes"])
        state["stages"] = [0] * len(state["episodes"])
