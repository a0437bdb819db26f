"""A trained player."""

import numpy as np

from doomq.env import observations as senses
from doomq.errors import InputError
from doomq.experience import Layout
from doomq.network.stochastic import StochasticMode
from doomq.policy.exploration import epsilon_greedy
from doomq.policy.fast import Actor, sight_of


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

    def __init__(self, actor: Actor, layout: Layout) -> None:
        self._actor, self._layout = actor, layout
        self._senses = senses.Observer(actor.recipe, layout)
        self._screen = actor.recipe.screen_shape
        self.frame_skip = actor.recipe.frame_skip
        self.epsilon = actor.recipe.test_epsilon
        self.dropout = False
        self.action_values = np.zeros(len(layout.actions), np.float32)
        self.reset(seed=0)

    def configure(self, game: senses.Game) -> None:
        """Before `game.init()`: set the picture, buttons and variables. Never rewards, skill or time limit."""
        senses.configure(game, self._actor.recipe, self._layout)

    def reset(self, seed: int | None = None) -> None:
        """At each episode's start: forget the last one. A seed makes the agent's own random choices repeat."""
        self._memory = np.zeros((1, 2 * self._actor.recipe.memory), np.float32)
        self._last_action: int | None = None
        if seed is not None:
            self._rng = np.random.default_rng(seed)

    def act(self, state: senses.GameState) -> list[int]:
        """The buttons to press, for `game.make_action`."""
        if state is None:
            raise InputError("the episode has ended; call game.new_episode() and agent.reset()")
        if state.screen_buffer.shape != self._screen:
            raise InputError("this game's picture is not the agent's; call agent.configure(game) before game.init()")
        self._senses.observe(state, self._last_action)
        values, self._memory = self._actor.look(
            sight_of([self._senses], self._memory), StochasticMode(self._rng, self.dropout)
        )
        self.action_values = values[0]
        self._last_action = int(epsilon_greedy(values, self.epsilon, self._rng)[0])
        return list(self._layout.actions[self._last_action])
