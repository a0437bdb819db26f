"""From the moves seen to a route: the landmarks that the goal needs, and the way on from every cell."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from doomq.teacher.landmarks import Landmark
from doomq.teacher.moves import GOAL, Moves
from doomq.teacher.route import CELL, Cell, Route, Signpost
from doomq.teacher.scout import Holdup

_LONGEST = 96  # map units in a step; more is a teleport
_SETBACK = 160  # a step that lengthens the way by more than this has gone wrong, as a fall does
_CAUTION = 3  # a cell's mean setback counts this many times
_UNITS_A_WOUND = 30
_UNITS_A_TIC = 2  # of a holdup
_WORTH_A_LANDMARK = 500  # one that saves fewer is left out
_MOST_CRAMPED = 3
_STEPS_AHEAD = 5
_MARGIN = 24  # around what a landmark opens


class Field(NamedTuple):
    distances: np.ndarray  # [cells] to the goal
    following: np.ndarray  # [cells] the next on the way there; GOAL where this stage of the route ends
    onward: np.ndarray  # [cells, 3] the place to head for: the next cell, or what lies beyond the stage's end


class Planner:
    def __init__(self, moves: Moves, landmarks: Sequence[Landmark]) -> None:
        self._moves, self._landmarks = moves, landmarks
        self._table, self._middles = table, middles = moves.table(), moves.middles()
        start, end = middles[table["source"]], middles[table["target"]]
        end = np.where(table["target"][:, None] == GOAL, start, end)
        lengths = np.linalg.norm(end - start, axis=1).clip(1, _LONGEST)
        self._floor = moves.floor()
        self._missing = self._missing_neighbours()
        cramped = (self._missing / 3)[table["source"]] ** 2
        wounds = self._mean_of_cell(table["wounds"] / table["count"])
        self._costs = lengths * (1 + cramped.clip(max=_MOST_CRAMPED)) + _UNITS_A_WOUND * wounds
        # A move depends on a landmark if it was never made without it, and lies where that one opens something.
        low, high = np.minimum(start, end)[:, :2] - _MARGIN, np.maximum(start, end)[:, :2] + _MARGIN
        self._needs = np.zeros(len(table), np.int64)
        for index, landmark in enumerate(landmarks):
            for box in landmark.opens:
                self._needs |= table["had"] & ((low <= box[2:]) & (high >= box[:2])).all(1) * (1 << index)

    def plan(self, passed: Sequence[int], worth: float) -> tuple[Route, list[list[float]]]:
        """`passed` is the landmarks of an excursion that arrived. Also gives the way from a start, for a drawing."""
        needed, fields = list(passed), self._fields(passed)
        for index in reversed(passed):
            simpler = self._fields(fewer := [other for other in needed if other != index])
            if self._length(simpler) <= self._length(fields) + _WORTH_A_LANDMARK:
                needed, fields = fewer, simpler
        self._planned = fields
        stages = [self._signposts(field) for field in fields]
        return Route([self._landmarks[index] for index in needed], stages, worth), self._way(fields)

    def avoid(self, holdup: Holdup) -> None:
        """Make the moves dear that lead on from where a rehearsal of the last plan was held up."""
        table, distances = self._table, self._planned[holdup.stage].distances
        near = np.linalg.norm(self._middles[table["source"]] - holdup.position, axis=1) < _LONGEST
        before, after = distances[table["source"]], distances[table["target"]]
        onward = (after < holdup.distance) & (before >= holdup.distance - CELL[0])
        self._costs = self._costs + _UNITS_A_TIC * holdup.tics * (near & onward)

    def _length(self, fields: list[Field]) -> float:
        return float(fields[0].distances[self._moves.starts].clip(max=1e9).mean())

    def _fields(self, needed: Sequence[int]) -> list[Field]:
        table, fields = self._table, list[Field]()
        for stage in range(len(needed), -1, -1):
            ends, bit = np.full(len(self._middles), np.inf), 1 << needed[stage] if fields else 0
            last = table[table["passes"] & bit != 0 if fields else table["target"] == GOAL]
            np.minimum.at(ends, last["source"], _LONGEST / 2 + (fields[0].distances[last["target"]] if fields else 0))
            is_open = self._needs & ~sum(1 << index for index in needed[:stage]) == 0
            direct, _ = self._field(ends, is_open, self._costs)
            # Cells from which random play often falls back are hard to pass, however short the way through them.
            with np.errstate(invalid="ignore"):
                lost = np.nan_to_num(direct[table["target"]] - direct[table["source"]], posinf=0, neginf=0)
            risks = self._mean_of_cell(lost * (lost > _SETBACK))
            distances, following = self._field(ends, is_open, self._costs + _CAUTION * risks)
            following = np.where((following > GOAL) & (following < len(ends)), following, GOAL)
            onward = np.where(following[:, None] > GOAL, self._middles[following], self._beyond(last))
            fields.insert(0, Field(distances, following, onward))
        return fields

    def _beyond(self, moves: np.ndarray) -> np.ndarray:
        """[cells, 3] for the cells that these moves leave, a place in the direction in which they went or faced."""
        places, angles = self._middles.copy(), np.radians(moves["angle"])
        start, facing = places[moves["source"]], np.stack([np.cos(angles), np.sin(angles), 0 * angles], 1)
        went = (moves["target"] != GOAL) & (np.linalg.norm(places[moves["target"]] - start, axis=1) > CELL[0] / 2)
        places[moves["source"]] = np.where(went[:, None], places[moves["target"]], start + facing * _LONGEST / 2)
        return places

    def _missing_neighbours(self) -> np.ndarray:
        """[cells] of the eight around each, where there is a wall or a drop. The shortest way would graze them."""
        missing = np.full(len(self._middles), 3.0)
        level = {(x, y, z + step) for x, y, z in self._floor for step in (-1, 0, 1)}
        for (x, y, z), number in self._floor.items():
            missing[number] = sum((x + a, y + b, z) not in level for a in (-1, 0, 1) for b in (-1, 0, 1))
        return missing

    def _field(self, ends: np.ndarray, is_open: np.ndarray, costs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Backwards from one more node, which is as far from each cell as `ends` says."""
        table, last, ending = self._table[is_open], len(ends), np.flatnonzero(np.isfinite(ends))
        links = np.r_[table["target"], np.full(len(ending), last)], np.r_[table["source"], ending]
        graph = csr_array((np.r_[costs[is_open], ends[ending] + 1], links), shape=(last + 1, last + 1))
        distances, following = dijkstra(graph, indices=last, return_predecessors=True)
        return distances[:-1], following[:-1]

    def _mean_of_cell(self, amounts: np.ndarray) -> np.ndarray:
        """For each move, over all the steps that left its cell."""
        sources, counts = self._table["source"], self._table["count"]
        return np.bincount(sources, amounts * counts)[sources] / np.bincount(sources, counts)[sources]

    def _signposts(self, field: Field) -> dict[Cell, Signpost]:
        """Within a cell, the distance falls towards the next one."""
        lengths = np.linalg.norm(field.onward - self._middles, axis=1)
        beyond, ahead = (field.distances - lengths).tolist(), self._in_plain_sight(field).tolist()
        places = field.onward.tolist()
        return {
            cell: Signpost(tuple(places[n]), beyond[n], tuple(ahead[n]), bool(field.following[n] == GOAL))
            for cell, n in self._floor.items()
            if beyond[n] < np.inf and lengths[n] <= 2 * _LONGEST  # a teleporter's far end is no place to head for
        }

    def _in_plain_sight(self, field: Field) -> np.ndarray:
        """[cells, 3] as far along the way as a straight walk gets. From cell to cell, the way zigzags."""
        ahead, at = field.onward.copy(), np.arange(len(self._middles))
        roomy = _packed(np.array([cell for cell, n in self._floor.items() if self._missing[n] <= 1]).reshape(-1, 3))
        clear = np.ones(len(at), bool)
        for _ in range(_STEPS_AHEAD):
            at = np.where(field.following[at] > GOAL, field.following[at], at)
            for share in np.linspace(0.2, 0.9, 8):
                passed = (self._middles + share * (field.onward[at] - self._middles)) // CELL
                clear &= np.isin(_packed(passed[:, None] + [(0, 0, -1), (0, 0, 0), (0, 0, 1)]), roomy).any(1)
            ahead[clear] = field.onward[at][clear]
        return ahead

    def _way(self, fields: list[Field]) -> list[list[float]]:
        way = [max(self._moves.starts, key=lambda start: np.nan_to_num(fields[0].distances[start], posinf=0))]
        for field in fields:
            while field.following[way[-1]] > GOAL:
                way.append(field.following[way[-1]])
        return self._middles[way, :2].round().tolist()


def _packed(cells: np.ndarray) -> np.ndarray:
    """Cells [..., 3] as one number each."""
    return cells.astype(np.int64) @ [1 << 32, 1 << 16, 1]
