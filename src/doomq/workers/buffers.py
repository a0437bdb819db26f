"""Memory that the trainer shares with its workers: pickling frames and weights would take longer than playing."""

import mmap
import os
import tempfile
from collections.abc import Callable
from operator import getitem
from typing import Any, BinaryIO

import numpy as np

from doomq.experience import PolicyInput, Steps, Weights
from doomq.network.architecture import Architecture
from doomq.workers.messages import CollectorConfig, Layout


def shared_file() -> BinaryIO:
    """It has no name, so no crash can leave it behind."""
    return os.fdopen(os.memfd_create("doomq"), "r+b") if hasattr(os, "memfd_create") else tempfile.TemporaryFile()


class Buffers:
    """A row for each environment. A worker's rows are its own, except while it waits for the trainer."""

    def __init__(self, file: int, architecture: Architecture, config: CollectorConfig) -> None:
        envs, stack, spec = config.players, architecture.frame_stack, architecture.spec
        self._memory, self._used = file, 0
        # For acting: one step.
        self.seen = PolicyInput(
            self._array(np.uint8, envs, stack, *architecture.frame_shape),
            self._array(np.float32, envs, stack * len(spec.inputs)),
            self._array(np.float32, envs, architecture.state_size),
        )
        self.values = self._array(np.float32, envs, sum(spec.sizes))
        # For the replay: one chunk. Each step may end an episode, whose last frame then takes a slot too.
        self.frames = self._array(np.uint8, envs, config.slots, *architecture.frame_shape)
        self.records = self._array(config.record, envs, config.slots)
        self._weights: Weights = {}

    def share(self, weights: Weights) -> Layout:
        """For the trainer, between rounds."""
        layout = [(name, array.dtype.str, array.shape) for name, array in weights.items()]
        for name, array in weights.items():
            self.weights(layout)[name][...] = array
        return layout

    def weights(self, layout: Layout) -> Weights:
        if not self._weights:
            whole = self._array(np.dtype(layout, align=True), 1)
            self._weights = {name: whole[name].reshape(shape) for name, _, shape in layout}
        return self._weights

    def steps(
        self, counts: np.ndarray, take: Callable[[np.ndarray, np.ndarray], Any] = getitem
    ) -> tuple[Steps, np.ndarray]:
        """The chunk's first `counts` steps in each row, and the environment of each. `take` copies the frames out."""
        filled = np.flatnonzero(np.arange(self.records.shape[1]) < counts[:, None])
        frames = take(self.frames.reshape(-1, *self.frames.shape[2:]), filled)
        return Steps(frames, self.records.ravel().take(filled)), filled // self.records.shape[1]

    def _array(self, kind: type | np.dtype, *shape: int) -> np.ndarray:
        start, pages = self._used, 1 + np.dtype(kind).itemsize * int(np.prod(shape)) // mmap.ALLOCATIONGRANULARITY
        self._used += pages * mmap.ALLOCATIONGRANULARITY
        if os.fstat(self._memory).st_size < self._used:  # only for the trainer, who comes first
            os.ftruncate(self._memory, self._used)
        return np.ndarray(shape, kind, mmap.mmap(self._memory, self._used - start, offset=start))
