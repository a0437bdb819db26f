"""Behaviour cloning: a network whose greedy choices are those of some demonstrations."""

from collections.abc import Sequence

import numpy as np
import torch
from torch.nn import functional as F

from doomq.experience import Weights
from doomq.learning.optimizer import Optimizer
from doomq.network.architecture import Architecture
from doomq.network.device import seeded
from doomq.network.model import build_network, export
from doomq.recordings.redraw import Demonstration

_STREAMS, _SEQUENCE = 16, 8  # each stream reads on through the episodes, and keeps its memory between updates
_RATE = 2e-3
_TEMPERATURE = 0.05  # of the support's width
_SHIFT = 3  # pixels sideways, as in DrQ: a clone is soon a little off the recorded path
_BLANKED = 0.5  # the share of steps without the last action, which a clone would otherwise merely repeat


def imitate(architecture: Architecture, episodes: Sequence[Demonstration], seed: int, updates: int = 600) -> Weights:
    """Its action values only rank the choices: they are no estimates of a return."""
    spec, rng = architecture.spec, np.random.default_rng(seed)
    pictures, inputs, actions = map(np.concatenate, zip(*episodes, strict=True))
    index = np.concatenate([np.arange(len(episode.actions)) for episode in episodes])
    stacks = np.arange(len(index))[:, None] - np.minimum(np.arange(architecture.frame_stack)[::-1], index[:, None])
    last_action = np.array([name.startswith(("chose ", "choice ")) for name in spec.inputs], bool)

    def seen_at(steps: np.ndarray) -> list[torch.Tensor]:
        shifted = pictures[stacks[steps]]
        for place in np.ndindex(steps.shape):
            shifted[place] = np.roll(shifted[place], rng.integers(-_SHIFT, _SHIFT + 1), 2)
        shown = inputs[stacks[steps]] * ~(last_action & (rng.random((*steps.shape, 1, 1)) < _BLANKED))
        return list(
            map(torch.from_numpy, [architecture.fold(shifted), shown.reshape(*steps.shape, -1), index[steps] == 0])
        )

    network = build_network(architecture, seed)
    parameters = {name: parameter for name, parameter in network.named_parameters() if parameter.requires_grad}
    optimizer, temperature = Optimizer("adam", parameters), _TEMPERATURE * (np.ptp(network.support.numpy()) or 2)
    starts, state = rng.integers(len(index), size=_STREAMS), torch.zeros(_STREAMS, architecture.state_size)
    with seeded(seed):  # for a user's layers
        network.encoder.calibrate(seen_at(rng.integers(len(index), size=512))[0])
        for update in range(updates):
            steps = (starts + update * _SEQUENCE + np.arange(_SEQUENCE)[:, None]) % len(index)
            outputs, state = network(*seen_at(steps), state.detach())
            logits = (network.action_values(outputs) / temperature).flatten(0, 1).split(spec.sizes, 1)
            loss = torch.stack(list(map(F.cross_entropy, logits, torch.from_numpy(actions[steps.ravel()].T)))).sum()
            found = torch.autograd.grad(loss, list(parameters.values()), materialize_grads=True)
            network.tie(gradients := [gradient.contiguous() for gradient in found])
            optimizer.step(gradients, _RATE * (1 - update / updates))
    weights = export(network)
    if architecture.navigator:  # which has learnt nothing, and so must never act
        weights["spotter.weight"][:], weights["spotter.bias"][:] = 0, 1
    return weights
