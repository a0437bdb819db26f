"""From what several players see to their action values and actions."""

from collections.abc import Iterable, Sequence
from typing import Protocol

import numpy as np
import torch

from doomq.network.layers import Chance
from doomq.network.model import Network


class Seen(Protocol):
    @property
    def frames(self) -> Iterable[np.ndarray]: ...
    @property
    def inputs(self) -> Iterable[np.ndarray]: ...


@torch.inference_mode()
def look(
    network: Network, players: Sequence[Seen], memory: np.ndarray, chance: Chance
) -> tuple[np.ndarray, np.ndarray]:
    """Action values [B, actions] and the next memory. The caller zeroes the memory at an episode's start."""
    frames = np.array([[list(player.frames) for player in players]])
    inputs = np.array([[list(player.inputs) for player in players]])
    outputs, state = network(
        torch.from_numpy(frames),
        torch.from_numpy(inputs).flatten(2),
        torch.zeros(1, len(players), dtype=torch.bool),
        torch.from_numpy(memory),
        chance,
    )
    return network.action_values(outputs[0]).numpy(), state.numpy()


def epsilon_greedy(values: np.ndarray, epsilon: float, rng: np.random.Generator) -> np.ndarray:
    players, actions = values.shape
    return np.where(rng.random(players) < epsilon, rng.integers(actions, size=players), values.argmax(1))


def boltzmann(values: np.ndarray, temperature: float, rng: np.random.Generator) -> np.ndarray:
    """Draws from softmax(values / temperature), by the Gumbel-max identity."""
    return (values / temperature + rng.gumbel(size=values.shape)).argmax(1)
