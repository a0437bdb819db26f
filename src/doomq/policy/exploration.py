"""From action values [players, actions] to actions."""

import numpy as np


def random_actions(players: int, actions: int, epsilon: float, rng: np.random.Generator) -> np.ndarray:
    """For each player a random action, with chance epsilon, or else -1."""
    return np.where(rng.random(players) < epsilon, rng.integers(actions, size=players), -1)


def greedy(values: np.ndarray, unless: np.ndarray) -> np.ndarray:
    return np.where(unless < 0, values.argmax(1), unless)


def epsilon_greedy(values: np.ndarray, epsilon: float, rng: np.random.Generator) -> np.ndarray:
    return greedy(values, unless=random_actions(len(values), values.shape[1], epsilon, rng))


def boltzmann(values: np.ndarray, temperature: float, rng: np.random.Generator) -> np.ndarray:
    """Draws from softmax(values / temperature), by the Gumbel-max identity."""
    return (values / temperature + rng.gumbel(size=values.shape)).argmax(1)
