"""From action values [players, actions] to actions."""

import numpy as np


def epsilon_greedy(values: np.ndarray, epsilon: float, rng: np.random.Generator) -> np.ndarray:
    players, actions = values.shape
    return np.where(rng.random(players) < epsilon, rng.integers(actions, size=players), values.argmax(1))


def boltzmann(values: np.ndarray, temperature: float, rng: np.random.Generator) -> np.ndarray:
    """Draws from softmax(values / temperature), by the Gumbel-max identity."""
    return (values / temperature + rng.gumbel(size=values.shape)).argmax(1)
