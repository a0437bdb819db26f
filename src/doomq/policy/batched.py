"""One forward pass for every environment at once, on the learner's device."""

import copy

import numpy as np
import torch
from torch import Tensor

from doomq.experience import PolicyInput
from doomq.network.architecture import StochasticMode
from doomq.network.device import staged
from doomq.network.graph import Graph
from doomq.network.model import Network


class BatchedPolicy:
    """It acts with a copy of the weights, on a stream of its own, so it neither sees the updates nor waits for them."""

    def __init__(self, network: Network, seen: PolicyInput) -> None:
        """Each call reads `seen` as it then is."""
        device, architecture = network.support.device, network.architecture
        self._network = copy.deepcopy(network).requires_grad_(False).eval()
        self._copies, self._originals = (list(n.state_dict().values()) for n in (self._network, network))
        self._graph = Graph(
            self._decide, device, tf32=architecture.bears_rounding, urgent=True, recorded=network.can_be_recorded
        )
        self._stream = torch.cuda.Stream(priority=-1) if device.type == "cuda" else None
        self.is_random = bool(architecture.dropout or architecture.noisy)
        self._seen = seen._asdict()
        self._staged = {name: staged(array.copy(), device) for name, array in self._seen.items()}

    def catch_up(self) -> None:
        torch._foreach_copy_(self._copies, self._originals)
        if self._stream:
            self._stream.wait_stream(torch.cuda.current_stream())

    def __call__(self, seed: int, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Their action values and next memory. The network always gets all rows, so that none can change another's."""
        for name, array in self._seen.items():
            self._staged[name].numpy()[rows] = array[rows]
        with torch.cuda.stream(self._stream):
            answers = self._graph(self._staged, seed).cpu().numpy()[rows]
        choices = sum(self._network.architecture.spec.sizes)
        return answers[:, :choices], answers[:, choices:]

    def _decide(self, seen: dict[str, Tensor], generator: torch.Generator) -> Tensor:
        frames, mode = seen["frames"][None], StochasticMode(generator, dropout=True, noise=True)
        first = torch.zeros(frames.shape[:2], dtype=torch.bool, device=frames.device)
        outputs, memory = self._network(frames, seen["inputs"][None], first, seen["memory"], mode)
        return torch.cat([self._network.action_values(outputs[0]), memory], 1)
