"""Memory that a trainer shares with the workers that it acts for: pickling a turn's arrays would take longer."""

import mmap
import os

import numpy as np

from doomq.experience import PolicyInput
from doomq.network.architecture import Architecture


class Board:
    """A row for each environment, in an open file. A worker's rows are its own until it asks, and again once told."""

    def __init__(self, file: int, architecture: Architecture, envs: int) -> None:
        stack, spec = architecture.frame_stack, architecture.spec
        layout = np.dtype(
            [
                ("inputs", "f4", (envs, stack * len(spec.inputs))),
                ("memory", "f4", (envs, architecture.state_size)),
                ("values", "f4", (envs, sum(spec.sizes))),
                ("frames", "u1", (envs, stack, *architecture.frame_shape)),
            ]
        )
        os.ftruncate(file, layout.itemsize)
        whole = np.ndarray((), layout, mmap.mmap(file, layout.itemsize))
        self.seen = PolicyInput(*(whole[name] for name in PolicyInput._fields))
        self._values = whole["values"]

    def show(self, rows: list[int], seen: PolicyInput) -> None:
        for whole, part in zip(self.seen, seen, strict=True):
            whole[rows] = part

    def answer(self, rows: list[int], values: np.ndarray, memory: np.ndarray) -> None:
        """Of action values and next memories for every row, write these rows'."""
        self._values[rows], self.seen.memory[rows] = values[rows], memory[rows]

    def answers(self, rows: list[int]) -> tuple[np.ndarray, np.ndarray]:
        return self._values[rows], self.seen.memory[rows]
