"""Proportional sampling over many slots, in two levels: first a block by its sum, then a slot within it."""

import math

import numpy as np


class Priorities:
    def __init__(self, slots: int) -> None:
        side = math.isqrt(slots) + 1
        self._blocks = np.zeros((side, side))
        self._sums = np.zeros(side)
        self.masses = self._blocks.reshape(-1)

    def set(self, slots: np.ndarray, masses: np.ndarray | float) -> None:
        self.masses[slots] = masses
        touched = np.unique(slots // len(self._sums))
        self._sums[touched] = self._blocks[touched].sum(1)

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        blocks = _draw(self._sums[None], rng.random(count))
        return blocks * len(self._sums) + _draw(self._blocks[blocks], rng.random(count))


def _draw(masses: np.ndarray, uniform: np.ndarray) -> np.ndarray:
    totals = masses.cumsum(1)
    return (totals <= uniform[:, None] * totals[:, -1:]).sum(1)
