"""Training experience from a worker's environments, which act as one batch."""

import logging
import time
import zlib
from collections import deque

import numpy as np

from doomq import seeds
from doomq.env.env import EpisodeLost
from doomq.experience import PolicyInput
from doomq.network.architecture import StochasticMode
from doomq.plugins.part import Part
from doomq.policy.exploration import advised_against, boltzmann, greedy, plugged, random_actions
from doomq.policy.fast import policy_input
from doomq.spec import Action, as_actions
from doomq.workers.messages import (
    MAX_LOST_IN_A_ROW,
    ActionsRequest,
    Assignment,
    Chunk,
    Ending,
    Layout,
    Rollout,
    ValuesRequest,
    is_taught,
)
from doomq.workers.workspace import Workspace

log = logging.getLogger("doomq")
_OUT_OF_THE_RUNNING = 1e9  # finite, for a user's exploration


def collect(workspace: Workspace, layout: Layout, assignment: Assignment, chunk: Chunk) -> Rollout:
    """Play one chunk. The result follows from the arguments and the run so far, so a new worker can play it again.

    With no weights in `layout`, the trainer's network gives the action values.
    """
    workspace.hold(range(assignment.first, assignment.first + len(assignment.steps)))
    collector, everyone = _Collector(workspace, assignment, chunk), np.arange(len(workspace.envs))
    buffers = workspace.buffers(chunk.config)
    if layout:
        policy = workspace.policy.load(buffers.weights(layout))
        while len(rows := collector.playing(everyone)):
            mode = StochasticMode([collector.rngs[row] for row in rows], dropout=True, noise=True)
            collector.act(rows, *policy(collector.observe(rows), mode))
        return collector.rollout()

    asked = deque[tuple[int, np.ndarray]]()

    def ask(turn: int, rows: np.ndarray) -> None:
        if len(rows := collector.playing(rows)):
            asked.append((turn, shared := assignment.first + rows))
            for whole, part in zip(buffers.seen, collector.observe(rows), strict=True):
                whole[shared] = part
            workspace.tell(ValuesRequest(turn, shared.tolist()))

    for half in np.array_split(everyone, 2):  # one steps while the other is acted for
        ask(0, half)
    while asked:
        turn, shared = asked.popleft()
        workspace.hear()
        collector.act(shared - assignment.first, buffers.values[shared], buffers.seen.memory[shared])
        ask(turn + 1, shared - assignment.first)
    return collector.rollout()


class _Collector:
    """One chunk in the making. A *row* is an environment's place among the worker's."""

    def __init__(self, workspace: Workspace, assignment: Assignment, chunk: Chunk) -> None:
        self._architecture, self._envs, self._chunk = workspace.architecture, workspace.envs, chunk
        self._first, self._steps, self._states = assignment.first, assignment.steps, assignment.states.copy()
        self._spec, own = workspace.architecture.spec, slice(self._first, self._first + len(self._envs))
        buffers = workspace.buffers(chunk.config)
        self._frames, self._records = buffers.frames[own], buffers.records[own]
        self._records.view(np.uint8)[:] = 0
        self._taken, self._counts = np.zeros_like(self._steps), np.zeros_like(self._steps)
        self._lost = [0] * len(self._envs)  # episodes in a row
        self._ended: list[list[Ending]] = [[] for _ in self._envs]
        # Each has a generator of its own, so that its steps do not depend on which others share its worker.
        self.rngs = [
            np.random.default_rng([chunk.seed, seeds.Stream.ACTING, chunk.steps_done, env])
            for env in range(own.start, own.stop)
        ]
        self._random_actions = np.zeros((len(self._envs), chunk.config.chunk, len(self._spec.groups)), int)
        for row, (steps, rng) in enumerate(zip(self._steps, self.rngs, strict=True)):
            self._random_actions[row, :steps] = random_actions(steps, self._spec, chunk.epsilon, rng)
        self._guidance = [chunk.guidance[env % len(chunk.guidance)] for env in range(own.start, own.stop)]
        draws = zip(self._guidance, self.rngs, strict=True)
        self._follows = np.array([own.leading > 0 and rng.random() < own.leading for own, rng in draws])
        if not chunk.steps_done:
            self._states["taught"] = [self._is_taught(row) for row in range(len(self._envs))]
        for row, (env, index) in enumerate(zip(self._envs, self._states["index"].tolist(), strict=True)):
            if (env.seed, len(env.actions)) != (self._seed(row), index):
                workspace.tell(ActionsRequest(self._first + row, index))
                self._reset(row, workspace.hear())
            env.scale = float(self._states["scale"][row])
            env.hint_weights = self._guidance[row].hint_weights or env.hint_weights
        self._began = time.perf_counter()

    def playing(self, rows: np.ndarray) -> np.ndarray:
        return rows[self._taken[rows] < self._steps[rows]]

    def observe(self, rows: np.ndarray) -> PolicyInput:
        """Begins a record for each, with all that is known before acting."""
        envs, memory = [self._envs[row] for row in rows.tolist()], self._states["memory"][rows]
        seen = policy_input(self._architecture, [env.observer for env in envs], memory)
        frames, records, where = seen.frames[:, -1], self._records, (rows, self._counts[rows])
        if where[1].max() >= records.shape[1]:
            raise EpisodeLost("episodes keep killing their engines")
        self._frames[where] = frames
        records["seed"][where] = [env.seed for env in envs]
        records["index"][where] = [len(env.actions) for env in envs]
        records["checksum"][where] = [zlib.crc32(frame) for frame in frames]
        records["inputs"][where] = seen.inputs[:, seen.inputs.shape[1] - len(self._spec.inputs) :]
        records["state"][where] = memory[:, : records["state"].shape[2]]
        if self._spec.labels:
            records["labels"][where] = [env.labels() for env in envs]
        if taught := [at for at, env in enumerate(envs) if env.advice is not None]:
            costs = np.array([envs[at].advice for at in taught])
            records["advice"][rows[taught], where[1][taught]] = advised_against(costs, self._spec)
        self._counts[rows] += 1
        return seen

    def act(self, rows: np.ndarray, values: np.ndarray, memory: np.ndarray) -> None:
        """Take a step in each, and complete its record."""
        chosen, envs = self._choose(rows, values), [self._envs[row] for row in rows.tolist()]
        actions, rewards, lost = as_actions(chosen), np.zeros(len(rows)), {}
        for env, action in zip(envs, actions, strict=True):
            env.press(action)
        for at, (env, action) in enumerate(zip(envs, actions, strict=True)):
            try:
                rewards[at] = env.step(action)
            except EpisodeLost as error:
                lost[at], chosen[at] = error, 0
        records, where = self._records, (rows, self._counts[rows] - 1)
        acted = [at not in lost for at in range(len(rows))]
        records["reward"][where], records["action"][where], records["acted"][where] = rewards, chosen, acted
        self._states["memory"][rows] = memory
        self._taken[rows] += acted
        for at, (row, env) in enumerate(zip(rows.tolist(), envs, strict=True)):
            if at in lost:
                self._drop(row, lost[at])
                continue
            self._lost[row] = 0
            if env.over:
                records["terminal"][row, self._counts[row] - 1] = env.terminal
                if not env.terminal:
                    self.observe(rows[at : at + 1])
                self._ended[row].append(self._ending(row))
                self._next_episode(row)

    def rollout(self) -> Rollout:
        self._states["index"] = [len(env.actions) for env in self._envs]
        self._states["scale"] = [env.scale for env in self._envs]
        ended = [ending for own in self._ended for ending in own]
        return Rollout(self._counts, self._states, ended, time.perf_counter() - self._began)

    def _choose(self, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
        config, spec = self._chunk.config, self._spec
        if (follows := self._follows[rows]).any():
            against = self._records["advice"][rows, self._counts[rows] - 1]
            values = np.where(against & follows[:, None], values.min(1, keepdims=True) - _OUT_OF_THE_RUNNING, values)
        if isinstance(config.exploration, Part):
            return plugged(config.exploration, values, spec, [self.rngs[row] for row in rows], self._chunk.progress)
        if config.exploration == "boltzmann":
            return boltzmann(values, spec, config.temperature, [self.rngs[row] for row in rows])
        taken = self._taken[rows]
        return greedy(values, spec, unless=self._random_actions[rows, taken - taken % config.epsilon_hold])

    def _ending(self, row: int) -> Ending:
        env, state, games = self._envs[row], self._states[row], len(self._chunk.guidance)
        episode = env.episode() | ({"scenario": env.config.scenario.name} if games > 1 else {})
        episode |= {"taught": True} if state["taught"] else {}
        return Ending((self._first + row) % games, int(state["stage"]), episode, env.hint_moments())

    def _is_taught(self, row: int) -> bool:
        return is_taught(self._first + row, len(self._chunk.guidance), self._guidance[row].teaching)

    def _seed(self, row: int) -> int:
        episode, stage = int(self._states["episode"][row]), int(self._states["stage"][row])
        stages = len(self._envs[row].config.stages)
        return seeds.training_episode(self._chunk.seed, self._first + row, episode, stage, stages)

    def _next_episode(self, row: int) -> None:
        state = self._states[row]
        state["episode"], state["stage"], state["memory"] = state["episode"] + 1, self._chunk.stage, 0
        state["taught"] = self._is_taught(row)
        self._reset(row, [])

    def _reset(self, row: int, actions: list[Action]) -> None:
        try:
            self._envs[row].reset(self._seed(row), actions, taught=bool(self._states["taught"][row]))
        except EpisodeLost as lost:
            if actions:  # its earlier steps are stored, and the replay cannot mark a break after them
                raise
            self._drop(row, lost)

    def _drop(self, row: int, lost: EpisodeLost) -> None:
        self._lost[row] += 1
        if self._lost[row] >= MAX_LOST_IN_A_ROW:
            raise lost
        log.warning("%s; dropping it", lost)
        self._next_episode(row)


def redraw(workspace: Workspace, seed: int, actions: list[Action], checksums: np.ndarray) -> tuple[np.ndarray, int]:
    """The last frames that these actions lead to, one for each checksum, and how many of them no longer match."""
    env, unseen = workspace.spare, len(actions) + 1 - len(checksums)
    env.reset(seed, actions[:unseen], shaped=False)
    pictures = [env.observer.pictures[-1].copy()]  # a view would keep its whole screen in memory
    for action in actions[unseen:]:
        env.step(action)
        pictures.append(env.observer.pictures[-1].copy())
    frames = workspace.architecture.fold(np.array(pictures))
    return frames, int((checksums != [zlib.crc32(frame) for frame in frames]).sum())
