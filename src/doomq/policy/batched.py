"""One forward pass for every player at once, on the learner's device."""

import copy

import numpy as np
import torch
from torch import Tensor

from doomq.experience import PolicyInput
from doomq.network.graph import Graph
from doomq.network.model import Network
from doomq.network.stochastic import StochasticMode


class DeviceActor:
    """It acts with a copy of the weights, on a stream of its own, so it neither sees the updates nor waits for them."""

    def __init__(self, network: Network) -> None:
        device = network.support.device
        self._network = copy.deepcopy(network).requires_grad_(False)
        self._copies, self._originals = (list(n.state_dict().values()) for n in (self._network, network))
        self._graph = Graph(self._decide, device, urgent=True)
        self._stream = torch.cuda.Stream(priority=-1) if device.type == "cuda" else None

    def catch_up(self) -> None:
        torch._foreach_copy_(self._copies, self._originals)
        if self._stream:
            self._stream.wait_stream(torch.cuda.current_stream())

    def look(self, sights: dict[int, PolicyInput], seed: int) -> dict[int, tuple[np.ndarray, np.ndarray]]:
        """Action values and the next memory for each sight, which is keyed by its first row in the batch.

        The batch always has a row for every player, so an answer cannot depend on who else asked.
        """
        recipe = self._network.recipe
        rows = {start: slice(start, start + len(sight.frames)) for start, sight in sights.items()}
        batch = PolicyInput(*(np.zeros((recipe.players, *part.shape[1:]), part.dtype) for part in sights[min(sights)]))
        for start, sight in sights.items():
            for whole, part in zip(batch, sight, strict=True):
                whole[rows[start]] = part
        with torch.cuda.stream(self._stream):
            answers = self._graph(batch._asdict(), seed).cpu().numpy()
        values, memory = np.hsplit(answers, [self._network.actions])
        return {start: (values[own].copy(), memory[own].copy()) for start, own in rows.items()}

    def _decide(self, sight: dict[str, Tensor], generator: torch.Generator) -> Tensor:
        frames, chance = sight["frames"][None], StochasticMode(generator, dropout=True, noise=True)
        first = torch.zeros(frames.shape[:2], dtype=torch.bool, device=frames.device)
        outputs, memory = self._network(frames, sight["inputs"][None], first, sight["memory"], chance)
        return torch.cat([self._network.action_values(outputs[0]), memory], 1)
