"""Training experience from a worker's environments, which act as one batch."""

import itertools
import logging
import zlib
from collections.abc import Sequence

import numpy as np

from doomq import seeds
from doomq.advice import steering
from doomq.env.env import Env, EpisodeLost
from doomq.experience import EnvState, Episode, Steps, Weights
from doomq.network.architecture import Architecture
from doomq.network.stochastic import StochasticMode
from doomq.policy.exploration import among_the_best, boltzmann, greedy, random_actions
from doomq.policy.fast import policy_input
from doomq.spec import Action, as_actions
from doomq.workers.messages import Assignment, Chunk, Question, Rollout
from doomq.workers.workspace import Workspace

log = logging.getLogger("doomq")
MAX_LOST_IN_A_ROW = 5


class _Recorder:
    """One environment's share of a chunk."""

    def __init__(self, env: Env, architecture: Architecture, assignment: Assignment, chunk: Chunk) -> None:
        self.env, self.steps_left, self.memory = env, assignment.steps, assignment.state.memory
        self._architecture, self._chunk = architecture, chunk
        self.number, self._episode = assignment.env, assignment.state.episode
        self._stage = assignment.state.stage
        self._frames: list[np.ndarray] = []
        self._rows: list[tuple] = []
        self._episodes: list[Episode] = []
        self._lost = 0
        # A generator of its own, so that its steps do not depend on which others share its worker.
        self.rng = np.random.default_rng([chunk.seed, seeds.Stream.ACTING, chunk.steps_done, assignment.env])
        self._random_actions = random_actions(assignment.steps, env.spec, chunk.epsilon, self.rng)
        self.led = bool(chunk.led) and self.rng.random() < chunk.led
        if not chunk.advised:
            env.end_advice()
        if (env.seed, env.actions) != (self._seed(), assignment.state.actions):
            self._reset(assignment.state.actions)
        env.stake = assignment.state.stake

    def random_action(self) -> np.ndarray:
        taken = len(self._random_actions) - self.steps_left
        return self._random_actions[taken - taken % self._chunk.config.epsilon_hold]

    def step(self, frame: np.ndarray, action: Action, memory: np.ndarray) -> None:
        env, seen = self.env, self._seen(frame)
        try:
            reward = env.step(action)
        except EpisodeLost as lost:
            self._drop(lost)
            self._record(seen)
            return self._next_episode()
        self._record(seen, reward, action, acted=True, terminal=env.terminal)
        self.memory, self._lost = memory, 0
        self.steps_left -= 1
        if env.over:
            if not env.terminal:
                self._record(self._seen(self._architecture.fold(env.observer.pictures[-1])))
            self._episodes.append(env.episode())
            self._next_episode()

    def rollout(self) -> Rollout:
        state = EnvState(self.memory, self._episode, list(self.env.actions), self.env.stake, self._stage)
        steps = Steps(np.array(self._frames), np.array(self._rows, self._chunk.config.record))
        return Rollout(steps, self._episodes, state)

    def _seed(self) -> int:
        return seeds.training_episode(
            self._chunk.seed, self.number, self._episode, self._stage, len(self.env.config.stages)
        )

    def _next_episode(self) -> None:
        self._episode, self._stage = self._episode + 1, self._chunk.stage
        self.memory = np.zeros_like(self.memory)
        self._reset([])

    def _reset(self, actions: list[Action]) -> None:
        try:
            self.env.reset(self._seed(), actions)
        except EpisodeLost as lost:
            if actions:  # its earlier steps are stored, and the replay cannot mark a break after them
                raise
            self._drop(lost)
            self._next_episode()

    def _drop(self, lost: EpisodeLost) -> None:
        self._lost += 1
        if self._lost >= MAX_LOST_IN_A_ROW:
            raise lost
        log.warning("%s; dropping it", lost)

    def _seen(self, frame: np.ndarray) -> tuple:
        """Keeps the frame, and gives the fields of its record that are known before acting."""
        env, memory = self.env, self.memory[: self._chunk.config.record["state"].shape[0]]
        self._frames.append(frame)
        return env.seed, len(env.actions), zlib.crc32(frame.data), env.observer.inputs[-1], env.labels(), memory

    def _record(
        self, seen: tuple, reward: float = 0.0, action: Action | int = 0, acted: bool = False, terminal: bool = False
    ) -> None:
        self._rows.append((*seen[:3], reward, action, acted, terminal, *seen[3:]))


def collect(
    workspace: Workspace, weights: Weights | None, assignments: Sequence[Assignment], chunk: Chunk
) -> list[Rollout]:
    """Play one chunk. The result depends on the arguments alone, so a new worker can play it again.

    Without weights, the trainer's network gives the action values.
    """
    architecture, config, spec = workspace.architecture, chunk.config, workspace.architecture.spec
    policy = workspace.policy.load(weights) if weights else None
    recorders = [_Recorder(env, architecture, own, chunk) for env, own in zip(workspace.envs, assignments, strict=True)]
    for turn in itertools.count():
        if not (playing := [recorder for recorder in recorders if recorder.steps_left]):
            break
        memory = np.array([recorder.memory for recorder in playing])
        seen = policy_input(architecture, [recorder.env.observer for recorder in playing], memory)
        mode = StochasticMode([recorder.rng for recorder in playing], dropout=True, noise=True)
        if policy:
            values, memory = policy(seen, mode)
        else:
            values, memory = workspace.ask_trainer(Question(turn, [recorder.number for recorder in playing]), seen)
        if led := [row for row, recorder in enumerate(playing) if recorder.led]:
            labels = dict(
                zip(spec.labels, np.array([playing[row].env.labels() for row in led]).T[..., None], strict=True)
            )
            values[led] = among_the_best(values[led], steering(workspace.effects, labels), spec)
        if config.exploration == "boltzmann":
            chosen = boltzmann(values, spec, config.temperature, mode.generator)
        else:
            chosen = greedy(values, spec, unless=np.array([recorder.random_action() for recorder in playing]))
        actions = as_actions(chosen)
        for recorder, action in zip(playing, actions, strict=True):
            recorder.env.press(action)
        for recorder, frame, action, remembered in zip(playing, seen.frames[:, -1], actions, memory, strict=True):
            recorder.step(frame, action, remembered)
    return [recorder.rollout() for recorder in recorders]


def redraw(workspace: Workspace, seed: int, actions: list[Action], count: int) -> np.ndarray:
    """The last `count` frames that these actions lead to."""
    env, unseen = workspace.spare, len(actions) + 1 - count
    env.reset(seed, actions[:unseen], shaped=False)
    pictures = [env.observer.pictures[-1].copy()]  # a view would keep its whole screen in memory
    for action in actions[unseen:]:
        env.step(action)
        pictures.append(env.observer.pictures[-1].copy())
    return workspace.architecture.fold(np.array(pictures))
