"""The replay: one ring of records per environment, so that consecutive slots are consecutive steps.

A *position* counts an environment's records from the run's start; its slot is the position modulo the ring's length.
A sequence is named by its *anchor*, the position of its last trained step.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from doomq.experience import Batch, Frames, Steps
from doomq.spec import Action, as_actions

_PRIORITY_FLOOR = 1e-3


class Fragment(NamedTuple):
    """The stored part of one episode, and how to draw its frames again."""

    env: int
    slots: np.ndarray
    seed: int
    actions: list[Action]  # from the episode's start to the last stored frame


@dataclass(frozen=True)
class ReplayConfig:
    frame_shape: tuple[int, ...]
    record: np.dtype
    longest_episode: int  # in steps
    envs: int
    capacity: int
    frame_stack: int
    state_size: int
    batch: int
    sequence: int
    burn_in: int
    stored_state: bool
    span_episodes: bool
    padding: bool
    prioritized: bool
    priority_exponent: float

    @property
    def frames_shape(self) -> tuple[int, ...]:
        return self.envs, self.capacity // self.envs, *self.frame_shape

    @property
    def bytes(self) -> int:
        return self.capacity * (math.prod(self.frame_shape) + self.record.itemsize)


class Replay:
    def __init__(self, config: ReplayConfig, frames: Frames | None = None) -> None:
        self._config, shape = config, config.frames_shape[:2]
        self._length = shape[1]
        self.frames = np.zeros(config.frames_shape, np.uint8) if frames is None else frames
        self.records = np.zeros(shape, config.record)
        # Moving each record as one item is several times faster than moving its fields.
        self._items = self.records.view(f"V{config.record.itemsize}")
        # Actions outlast their frames, because redrawing the oldest episode starts at its first step.
        self._journal = np.zeros((config.envs, self._length + config.longest_episode + 1), config.record["action"])
        # Blank records come first: padding for the sequences that end on a run's first steps.
        self._lead = config.frame_stack + config.burn_in + config.sequence - 2
        self._heads = np.full(config.envs, self._lead)
        self._priorities = Priorities(math.prod(shape)) if config.prioritized else None
        self._top_mass = 1.0

    def add(self, steps: Steps, envs: np.ndarray | int) -> None:
        """`envs` is each step's environment, in rising order."""
        envs = np.broadcast_to(envs, len(steps.records))
        counts = np.bincount(envs, minlength=len(self._heads))
        positions = (self._heads - counts.cumsum() + counts)[envs] + np.arange(len(envs))
        self.frames[envs, positions % self._length] = steps.frames
        self._items[envs, positions % self._length] = steps.records.view(self._items.dtype)
        self._journal[envs, positions % self._journal.shape[1]] = steps.records["action"]
        self._heads += counts
        if self._priorities:
            # New steps get the top priority once their next frame is in; steps whose history is going get none.
            envs, offsets = np.nonzero(np.arange(counts.max() + 1 + self._lead) <= counts[:, None] + self._lead)
            changed = (self._heads - counts - 1)[envs] + offsets
            changed = np.where(changed < self._heads[envs], changed, changed - self._length)
            masses = self._top_mass * self._can_anchor(envs, changed)
            played = counts[envs] > 0
            self._priorities.set((envs * self._length + changed % self._length)[played], masses[played])

    def last_actions(self, env: int, count: int) -> list[Action]:
        return as_actions(
            self._journal[env, np.arange(self._heads[env] - count, self._heads[env]) % self._journal.shape[1]]
        )

    def can_sample(self) -> bool:
        envs = np.arange(len(self._heads))[:, None]
        # The newest steps nearly always settle it.
        searches = (self._heads[:, None] - np.arange(2, depth) for depth in (4, self._length + 1))
        return any(self._can_anchor(envs, positions).any() for positions in searches)

    def sample(self, rng: np.random.Generator, importance_exponent: float = 0.0) -> Batch:
        count = self._config.batch
        if not self._priorities:
            return self.gather(self._uniform_anchors(count, rng), np.ones(count))
        drawn = self._priorities.sample(count, rng)
        envs, slots = np.divmod(drawn, self._length)
        newest = self._heads[envs] - 1
        weights = self._priorities.masses[drawn] ** -importance_exponent
        return self.gather(np.stack([envs, newest - (newest - slots) % self._length]), weights / weights.max())

    def gather(self, anchors: np.ndarray, weights: np.ndarray) -> Batch:
        config = self._config
        envs, ends = anchors
        positions = ends + np.arange(1 - config.burn_in - config.sequence, 2)[:, None]
        records = self._items[envs, positions % self._length].view(config.record)
        first = records["index"] == 0
        back = np.minimum(np.arange(config.frame_stack)[::-1], records["index"][..., None])
        stacked = (envs[:, None], (positions[..., None] - back) % self._length)

        trained = slice(config.burn_in, -1)
        counted = records["acted"][trained]
        if not config.span_episodes:
            counted = counted & (ends - positions[trained] <= records["index"][-2])
        continues = (records["acted"] & ~first)[config.burn_in + 1 :]
        continues[-1] = False
        state = records["state"][0] if config.stored_state else np.zeros((len(ends), config.state_size), "f4")
        return Batch(
            frames=self.frames[stacked],
            inputs=self.records["inputs"][stacked].reshape(*positions.shape, -1),
            first=first,
            state=state.astype(np.float32, copy=False),
            last_state=records["state"][-1].astype(np.float32),
            actions=records["action"][trained].astype(np.int64),
            rewards=records["reward"][trained].copy(),
            terminal=records["terminal"][trained].copy(),
            continues=continues,
            weights=(counted * weights).astype(np.float32),
            labels=records["labels"][trained].copy(),
            advice=records["advice"][trained].copy(),
            anchors=anchors,
        )

    def set_priorities(self, anchors: np.ndarray, errors: np.ndarray) -> None:
        """Steps are drawn in proportion to error ** priority_exponent. Overwritten anchors are ignored."""
        assert self._priorities
        live = self._can_anchor(*anchors)
        envs, positions = anchors[:, live]
        masses = (errors[live].astype(float) + _PRIORITY_FLOOR) ** self._config.priority_exponent
        self._priorities.set(envs * self._length + positions % self._length, masses)
        self._top_mass = float(masses.max(initial=self._top_mass))

    def recent(self, count: int, *more: str) -> dict[str, np.ndarray]:
        """What returns follow from, and any `more` fields, of each environment's latest records [count, envs]."""
        positions = self._heads + np.arange(-min(count, self._length), 0)[:, None]
        where = (np.arange(len(self._heads)), positions % self._length)
        return {name: self.records[name][where] for name in ("reward", "terminal", "acted", *more)}

    def fragments(self) -> Iterator[Fragment]:
        for env, head in enumerate(self._heads):
            stored = np.arange(max(self._lead, head - self._length), head)
            starts = np.flatnonzero(self.records["index"][env, stored % self._length] == 0)
            for positions in filter(len, np.split(stored, starts)):
                last = self.records[env, positions[-1] % self._length]
                played = np.arange(positions[-1] - last["index"], positions[-1]) % self._journal.shape[1]
                yield Fragment(env, positions % self._length, int(last["seed"]), as_actions(self._journal[env, played]))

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

    def _can_anchor(self, envs: np.ndarray, positions: np.ndarray) -> np.ndarray:
        inside = (positions >= self._oldest_anchors()[envs]) & (positions < self._heads[envs] - 1)
        config, where = self._config, (envs, positions % self._length)
        if not config.padding:
            inside &= self.records["index"][where] >= config.burn_in + config.sequence - 1
        return inside & self.records["acted"][where]

    def _uniform_anchors(self, count: int, rng: np.random.Generator) -> np.ndarray:
        oldest = self._oldest_anchors()
        sizes = np.maximum(0, self._heads - 1 - oldest)
        ends = sizes.cumsum()
        anchors = np.empty((2, 0), np.int64)
        while anchors.shape[1] < count:
            drawn = rng.integers(ends[-1], size=count)
            envs = np.searchsorted(ends, drawn, side="right")
            found = np.stack([envs, oldest[envs] + drawn - (ends - sizes)[envs]])
            anchors = np.hstack([anchors, found[:, self._can_anchor(*found)]])
        return anchors[:, :count]


class Priorities:
    """Proportional sampling over many slots, in two levels: first a block by its sum, then a slot within it."""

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
