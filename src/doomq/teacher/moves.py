"""The single steps that excursions have made on one map, from cell to cell."""

import numpy as np

from doomq.experience import Weights
from doomq.teacher.route import CELL, Cell
from doomq.teacher.scout import Trail

GOAL = 0  # as a cell's number
_MOVE = np.dtype(
    [
        ("source", "<i4"),
        ("target", "<i4"),
        ("count", "<i4"),
        ("wounds", "<f4"),  # in all
        ("had", "<i8"),  # a bit for each landmark that had been passed every time, or was passed on the way
        ("passes", "<i8"),  # and for each that it has ever passed
        ("angle", "<f4"),  # in which the player last faced to pass one, or to reach the goal
    ]
)


class Moves:
    def __init__(self) -> None:
        self.cells: dict[Cell, int] = {}  # their numbers, from 1
        self._sums = [[0.0] * 5]  # of x, y, z, 1 and being on the ground
        self._moves: dict[tuple[int, int], list] = {}
        self.starts: list[int] = []

    def add(self, trail: Trail, from_the_start: bool) -> None:
        numbers = []
        cells = (trail.positions // CELL).astype(int).tolist()
        for cell, (x, y, z), grounded in zip(cells, trail.positions.tolist(), trail.grounded.tolist(), strict=True):
            numbers.append(self.cells.setdefault(tuple(cell), len(self._sums)))
            if numbers[-1] == len(self._sums):
                self._sums.append([0.0] * 5)
            sums = self._sums[numbers[-1]]
            sums[:] = sums[0] + x, sums[1] + y, sums[2] + z, sums[3] + 1, sums[4] + grounded
        if from_the_start and numbers[0] not in self.starts:
            self.starts.append(numbers[0])
        numbers += [GOAL] * (trail.goal is not None)
        bits = np.cumsum([0, *(1 << index for index in trail.passed)])[[*trail.counts, trail.counts[-1]]].tolist()
        wounds = np.maximum(0, -np.diff(trail.health, append=trail.health[-1])).tolist()
        for step in range(len(numbers) - 1):
            move = self._moves.setdefault((numbers[step], numbers[step + 1]), [0, 0.0, -1, 0, 0.0])
            had, passes = bits[step + 1], bits[step + 1] - bits[step]
            move[:4] = move[0] + 1, move[1] + wounds[step], move[2] & had, move[3] | passes
            if passes or numbers[step + 1] == GOAL:
                move[4] = trail.angles[step]

    def middles(self) -> np.ndarray:
        """[cells, 3] the mean of the positions seen in each."""
        sums = np.array(self._sums)
        return sums[:, :3] / np.maximum(1, sums[:, 3:4])

    def floor(self) -> dict[Cell, int]:
        """The cells in which the player has stood, and not only fallen."""
        return {cell: number for cell, number in self.cells.items() if self._sums[number][4]}

    def table(self) -> np.ndarray:
        return np.array([(*ends, *move) for ends, move in self._moves.items()], _MOVE)

    def export(self) -> Weights:
        table = self.table()
        own = {"cells": np.array(list(self.cells), np.int32), "sums": np.array(self._sums)}
        return (
            own | {"starts": np.array(self.starts, np.int32)} | {name: table[name].copy() for name in _MOVE.names or ()}
        )

    def restore(self, arrays: Weights) -> None:
        self.cells = {tuple(cell): number for number, cell in enumerate(arrays["cells"].tolist(), 1)}
        self._sums, self.starts = arrays["sums"].tolist(), arrays["starts"].tolist()
        rows = zip(*(arrays[name].tolist() for name in _MOVE.names or ()), strict=True)
        self._moves = {(source, target): move for source, target, *move in rows}
