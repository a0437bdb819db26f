"""What a worker can be asked to do."""

import itertools
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from doomq.env.env import Env, Rules
from doomq.experience import Weights
from doomq.policy.agent import Agent
from doomq.policy.fast import Actor
from doomq.workers.collector import Look, collect
from doomq.workers.messages import Assignment, EvaluationOptions, Playthrough, Question, Rollout


class Jobs:
    def __init__(self, rules: Rules, players: list[Env], ask_trainer: Callable[[Question], Any]) -> None:
        cv2.setNumThreads(1)
        self._rules, self._players, self._ask_trainer = rules, players, ask_trainer

    @cached_property
    def _spare(self) -> Env:
        """An engine apart from the training ones, so that tests never disturb them."""
        return Env(self._rules)

    def ready(self) -> None:
        """Answering is the job."""

    def load(self, weights: Weights) -> None:
        self._agent = Agent(Actor(self._rules.recipe, weights), self._rules.layout)

    def collect(
        self, weights: Weights | None, assignments: Sequence[Assignment], seed: int, steps_done: int
    ) -> list[Rollout]:
        """Without weights, the trainer's network does the looking."""
        recipe, turns = self._rules.recipe, itertools.count()
        look: Look = (
            Actor(recipe, weights).look if weights else lambda sight, _: self._ask_trainer(Question(next(turns), sight))
        )
        return collect(recipe, look, self._players, assignments, seed, steps_done)

    def play(self, seed: int, options: EvaluationOptions) -> Playthrough:
        """One episode, alone in its batch: rounding then cannot depend on which others are played."""
        player, agent = self._spare, self._agent
        agent.epsilon, agent.dropout = options
        agent.reset(seed)
        player.begin(seed)
        values = []
        while not player.over:
            player.step(self._rules.layout.actions.index(tuple(agent.act(player.state))))
            values.append(agent.action_values)
        return Playthrough(player.episode(), player.actions, np.array(values))

    def redraw(self, seed: int, actions: list[int], count: int) -> np.ndarray:
        """The last `count` frames that these actions lead to."""
        player, unseen = self._spare, len(actions) + 1 - count
        player.begin(seed, actions[:unseen])
        frames = [player.senses.frames[-1]]
        for action in actions[unseen:]:
            player.step(action)
            frames.append(player.senses.frames[-1])
        return np.array(frames)

    def film(self, playthrough: Playthrough, path: Path, small: bool) -> None:
        from doomq.evaluation.video import film  # the encoder is slow to import and seldom needed

        film(self._rules, playthrough, path, small)
