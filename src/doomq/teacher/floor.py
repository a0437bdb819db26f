"""Where a player can walk on a map, and the shortest ways across it."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np
import vizdoom
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from doomq.teacher.landmarks import Line

_CELL, _DOT = 32, 4  # map units: the ways' grid, and the finer one on which walls are drawn
_DOTS = _CELL // _DOT
_CLIMB, _HEIGHT = 24, 56  # the player's
_SQUEEZE, _BRUSH, _ROOMY = 10, 20, 40  # map units beside a wall


class Ways(NamedTuple):
    """From one place to every cell."""

    lengths: np.ndarray  # infinite where there is none
    before: np.ndarray  # the cell on the way just before, or a negative number


class Floor:
    def __init__(self, walls: frozenset[Line]) -> None:
        ends = np.array(sorted(walls)).reshape(-1, 2, 2)
        self._corner = complex(*ends.min((0, 1)))
        dots = ((ends - ends.min((0, 1))) // _DOT).astype(np.int32)
        self._width, self._height = dots.max((0, 1)) // _DOTS + 1
        drawing = np.ones((self._height * _DOTS, self._width * _DOTS), np.uint8)
        cv2.polylines(drawing, list(dots), False, 0)
        self._graph = _moves(cv2.distanceTransform(drawing, cv2.DIST_L2, 3) * _DOT)
        rows, columns = np.divmod(np.arange(self._width * self._height), self._width)
        self._middles = self._corner + _CELL * (columns + 0.5 + 1j * (rows + 0.5))
        self._open = np.diff(self._graph.indptr) > 0

    def cells(self, places: np.ndarray) -> np.ndarray:
        """The nearest that can be walked to. Places are complex numbers."""
        grid = (places - self._corner)[:, None] / _CELL + np.add.outer([-1, 0, 1], [-1j, 0, 1j]).ravel()
        columns, rows = grid.real.clip(0, self._width - 1), grid.imag.clip(0, self._height - 1)
        near = rows.astype(int) * self._width + columns.astype(int)
        distances = np.where(self._open[near], abs(self._middles[near] - places[:, None]), np.inf)
        return near[np.arange(len(near)), distances.argmin(1)]

    def ways_from(self, place: complex) -> Ways:
        return Ways(*dijkstra(self._graph, indices=self.cells(np.array([place]))[0], return_predecessors=True))

    def outsets(self, cells: np.ndarray, ways: Ways, length: float) -> np.ndarray:
        """The place that the way to each cell has reached after this length."""
        back = np.where((ways.lengths > length) & (ways.before >= 0), ways.before, np.arange(len(ways.before)))
        while ((further := back[back])[cells] != back[cells]).any():  # each pass doubles the cells skipped
            back = further
        return self._middles[back[cells]]

    def way_to(self, cell: int, ways: Ways) -> np.ndarray:
        """Its places, in order."""
        cells = [cell]
        while (before := ways.before[cells[-1]]) >= 0:
            cells.append(before)
        return self._middles[cells[::-1]]


def floor_of(sectors: Iterable[vizdoom.Sector]) -> Floor:
    """A ledge and a shut door count as walls, so every way can be walked in both directions."""
    sides: dict[Line, list[tuple[float, float]]] = defaultdict(list)
    walls = set()
    for sector in sectors:
        for line in sector.lines:
            sides[ends := (line.x1, line.y1, line.x2, line.y2)].append((sector.floor_height, sector.ceiling_height))
            if line.is_blocking:
                walls.add(ends)
    for ends, heights in sides.items():
        floors, ceilings = zip(*heights, strict=True)
        if max(floors) - min(floors) > _CLIMB or min(ceilings) - max(floors) < _HEIGHT:
            walls.add(ends)
    return Floor(frozenset(walls))


def _moves(room: np.ndarray) -> csr_array:
    """The lengths of the moves between neighbouring cells, from each dot's distance to a wall."""
    height, width = room.shape[0] // _DOTS, room.shape[1] // _DOTS
    rows, columns = np.divmod(np.arange(height * width), width)
    found = []
    for up, right in (0, 1), (1, 0), (1, 1), (-1, 1):
        cells = np.flatnonzero((rows + up >= 0) & (rows + up < height) & (columns + right < width))
        y, x = (own[cells] * _DOTS + _DOTS // 2 for own in (rows, columns))
        least = np.min([room[y + up * dot, x + right * dot] for dot in range(_DOTS + 1)], 0)
        # A running player slides, so a way along a wall counts as longer.
        lengths = _CELL * np.hypot(up, right) * (1 + (least < _BRUSH) + (least < _ROOMY) / 2)
        found.append([own[least > _SQUEEZE] for own in (lengths, cells, cells + up * width + right)])
    lengths, starts, ends = map(np.concatenate, zip(*found, strict=True))
    one_way = csr_array((lengths, (starts, ends)), shape=(height * width,) * 2)
    return one_way + one_way.T
