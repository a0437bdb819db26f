"""A trained player."""

from typing import TYPE_CHECKING

import numpy as np

from doomq.env.observations import Game, GameState, Observer, View
from doomq.errors import InputError
from doomq.network.architecture import StochasticMode
from doomq.policy.exploration import epsilon_greedy
from doomq.policy.fast import Policy, policy_input
from doomq.spec import Action

if TYPE_CHECKING:
    import torch


class Agent:
    """Made by `doomq.load`. It plays as in `doomq eval`: the same seed gives the same episode."""

    frame_skip: int
    """Tics to hold each action."""
    epsilon: float
    """The chance of a random action."""
    dropout: bool
    """Whether dropout stays on."""
    action_values: np.ndarray
    """Of the last state acted on, in units of the training reward."""

    def __init__(self, policy: Policy, view: View, frame_skip: int, epsilon: float, dropout: bool = False) -> None:
        self._policy, self._view, self._observer = policy, view, Observer(view)
        self.frame_skip, self.epsilon, self.dropout = frame_skip, epsilon, dropout
        self.action_values = np.zeros(sum(view.spec.sizes), np.float32)
        self.reset(seed=0)

    def configure(self, game: Game) -> None:
        """Before `game.init()`: set the picture, buttons and variables. Never rewards, skill or time limit."""
        self._view.configure(game)

    def reset(self, seed: int | None = None) -> None:
        """At each episode's start: forget the last one. A seed makes the agent's own random choices repeat."""
        self._memory = np.zeros((1, self._policy.memory_size), np.float32)
        self._last_action: Action | None = None
        if seed is not None:
            self._rng = np.random.default_rng(seed)

    def act(self, state: GameState) -> list[float]:
        """The buttons to press, for `game.make_action`."""
        if state is None:
            raise InputError("the episode has ended; call game.new_episode() and agent.reset()")
        if state.screen_buffer.shape != self._view.screen_shape:
            raise InputError("this game's picture is not the agent's; call agent.configure(game) before game.init()")
        self._observer.observe(state, self._last_action)
        self._last_action = self._choose(self._observer)
        return self._view.spec.press(self._last_action)

    def module(self) -> "torch.nn.Module":
        """A copy of the network, in torch: `values, memory = module(pictures, inputs, memory)`."""
        return self._policy.module()

    def _choose(self, observer: Observer) -> Action:
        seen = policy_input(self._policy.architecture, [observer], self._memory)
        values, self._memory = self._policy(seen, StochasticMode([self._rng], self.dropout))
        self.action_values = values[0]
        chosen = epsilon_greedy(values, self._view.spec, self.epsilon, self._rng)
        return tuple(chosen[0].tolist())
