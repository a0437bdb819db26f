"""The replay: one ring of records per player, so that consecutive slots are consecutive steps.

A *position* counts a player's records from the start of the run; its slot is the position modulo the ring's length.
A sequence is named by its *anchor*, the position of its last trained step.
"""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from doomq.experience import Batch, Frames, Steps, record_type
from doomq.recipe.settings import Recipe
from doomq.replay.priorities import Priorities

_PRIORITY_FLOOR = 1e-3


class Fragment(NamedTuple):
    """The stored part of one episode, and how to draw its frames again."""

    player: int
    slots: np.ndarray
    seed: int
    actions: list[int]  # from the episode's start to the last stored frame


def replay_records(recipe: Recipe, inputs: int) -> np.dtype:
    return record_type(inputs, 2 * recipe.memory * recipe.stored_state)


def frames_shape(recipe: Recipe) -> tuple[int, ...]:
    return recipe.players, recipe.replay // recipe.players, *recipe.frame_shape


def replay_bytes(recipe: Recipe, inputs: int) -> int:
    return recipe.replay * (math.prod(recipe.frame_shape) + replay_records(recipe, inputs).itemsize)


class Replay:
    def __init__(self, recipe: Recipe, inputs: int, longest_episode: int, frames: Frames | None = None) -> None:
        self._recipe = recipe
        self._length = recipe.replay // recipe.players
        shape = (recipe.players, self._length)
        self.frames = np.zeros(frames_shape(recipe), np.uint8) if frames is None else frames
        self.records = np.zeros(shape, replay_records(recipe, inputs))
        # Actions outlast their frames, because redrawing the oldest episode starts at its first step.
        self._journal = np.zeros((recipe.players, self._length + longest_episode + 1), np.int16)
        # Blank records come first: padding for the sequences that end on a run's first steps.
        self._lead = recipe.window - 2
        self._heads = np.full(recipe.players, self._lead)
        self._priorities = Priorities(math.prod(shape)) if recipe.prioritized else None
        self._top_mass = 1.0

    def add(self, player: int, steps: Steps) -> None:
        head = self._heads[player]
        positions = head + np.arange(len(steps.records))
        self.frames[player, positions % self._length] = steps.frames
        self.records[player, positions % self._length] = steps.records
        self._journal[player, positions % self._journal.shape[1]] = steps.records["action"]
        self._heads[player] += len(positions)
        if self._priorities:
            # New steps get the top priority once their next frame is in; steps whose history is going get none.
            changed = np.arange(head - 1, self._heads[player] + self._lead)
            changed = np.where(changed < self._heads[player], changed, changed - self._length)
            mass = self._top_mass * self._can_anchor(np.array(player), changed)
            self._priorities.set(player * self._length + changed % self._length, mass)

    def can_sample(self) -> bool:
        players = np.arange(len(self._heads))[:, None]
        # The newest steps nearly always settle it.
        searches = (self._heads[:, None] - np.arange(2, depth) for depth in (4, self._length + 1))
        return any(self._can_anchor(players, positions).any() for positions in searches)

    def sample(self, rng: np.random.Generator, importance_exponent: float = 0.0) -> Batch:
        count = self._recipe.batch
        if not self._priorities:
            return self.gather(self._uniform_anchors(count, rng), np.ones(count))
        drawn = self._priorities.sample(count, rng)
        players, slots = np.divmod(drawn, self._length)
        newest = self._heads[players] - 1
        weights = self._priorities.masses[drawn] ** -importance_exponent
        return self.gather(np.stack([players, newest - (newest - slots) % self._length]), weights / weights.max())

    def gather(self, anchors: np.ndarray, weights: np.ndarray) -> Batch:
        recipe = self._recipe
        players, ends = anchors
        positions = ends + np.arange(1 - recipe.burn_in - recipe.sequence, 2)[:, None]
        records = self.records[players, positions % self._length]
        first = records["index"] == 0
        back = np.minimum(np.arange(recipe.frame_stack)[::-1], records["index"][..., None])
        stacked = (players[:, None], (positions[..., None] - back) % self._length)

        trained = slice(recipe.burn_in, -1)
        counted = records["acted"][trained]
        if not recipe.span_episodes:
            counted = counted & (ends - positions[trained] <= records["index"][-2])
        continues = (records["acted"] & ~first)[recipe.burn_in + 1 :]
        continues[-1] = False
        state = records["state"][0] if recipe.stored_state else np.zeros((len(ends), 2 * recipe.memory))
        return Batch(
            frames=self.frames[stacked],
            inputs=self.records["inputs"][stacked].reshape(*positions.shape, -1),
            first=first,
            state=state.astype(np.float32),
            actions=records["action"][trained].astype(np.int64),
            rewards=records["reward"][trained].copy(),
            terminal=records["terminal"][trained].copy(),
            continues=continues,
            weights=(counted * weights).astype(np.float32),
            anchors=anchors,
        )

    def set_priorities(self, anchors: np.ndarray, errors: np.ndarray) -> None:
        """Steps are drawn in proportion to error ** priority_exponent. Overwritten anchors are ignored."""
        assert self._priorities
        live = self._can_anchor(*anchors)
        players, positions = anchors[:, live]
        masses = (errors[live].astype(float) + _PRIORITY_FLOOR) ** self._recipe.priority_exponent
        self._priorities.set(players * self._length + positions % self._length, masses)
        self._top_mass = float(masses.max(initial=self._top_mass))

    def recent(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Each player's latest rewards [count, players], and where an episode ends after them."""
        positions = self._heads + np.arange(-min(count, self._length), 0)[:, None]
        where = (np.arange(len(self._heads)), positions % self._length)
        return self.records["reward"][where], self.records["terminal"][where] | ~self.records["acted"][where]

    def fragments(self) -> Iterator[Fragment]:
        for player, head in enumerate(self._heads):
            stored = np.arange(max(self._lead, head - self._length), head)
            starts = np.flatnonzero(self.records["index"][player, stored % self._length] == 0)
            for positions in filter(len, np.split(stored, starts)):
                last = self.records[player, positions[-1] % self._length]
                played = np.arange(positions[-1] - last["index"], positions[-1]) % self._journal.shape[1]
                yield Fragment(
                    player, positions % self._length, int(last["seed"]), self._journal[player, played].tolist()
                )

    def export(self) -> dict[str, np.ndarray]:
        """Everything but the frames, which `fragments` redraws."""
        used = self.records[:, : self._heads.max()]
        arrays = {name: used[name] for name in used.dtype.names or ()}
        arrays |= {"heads": self._heads, "journal": self._journal[:, : self._heads.max()]}
        if self._priorities:
            arrays |= {"masses": self._priorities.masses, "top_mass": np.array([self._top_mass])}
        return {name: array.copy() for name, array in arrays.items()}

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        self._heads = arrays["heads"].copy()
        self._journal[:, : self._heads.max()] = arrays["journal"]
        for name in self.records.dtype.names or ():
            self.records[name][:, : self._heads.max()] = arrays[name]
        if self._priorities:
            self._priorities.set(np.arange(len(arrays["masses"])), arrays["masses"])
            self._top_mass = float(arrays["top_mass"][0])

    def _oldest_anchors(self) -> np.ndarray:
        return np.maximum(0, self._heads - self._length) + self._lead

    def _can_anchor(self, players: np.ndarray, positions: np.ndarray) -> np.ndarray:
        inside = (positions >= self._oldest_anchors()[players]) & (positions < self._heads[players] - 1)
        recipe, where = self._recipe, (players, positions % self._length)
        if not recipe.padding:
            inside &= self.records["index"][where] >= recipe.burn_in + recipe.sequence - 1
        return inside & self.records["acted"][where]

    def _uniform_anchors(self, count: int, rng: np.random.Generator) -> np.ndarray:
        oldest = self._oldest_anchors()
        sizes = np.maximum(0, self._heads - 1 - oldest)
        ends = sizes.cumsum()
        anchors = np.empty((2, 0), np.int64)
        while anchors.shape[1] < count:
            drawn = rng.integers(ends[-1], size=count)
            players = np.searchsorted(ends, drawn, side="right")
            found = np.stack([players, oldest[players] + drawn - (ends - sizes)[players]])
            anchors = np.hstack([anchors, found[:, self._can_anchor(*found)]])
        return anchors[:, :count]
