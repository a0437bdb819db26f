"""One forward pass for every environment at once, on the learner's device."""

import copy

import numpy as np
import torch
from torch import Tensor

from doomq.experience import PolicyInput
from doomq.network.graph import Graph
from doomq.network.model import Network
from doomq.network.stochastic import StochasticMode


class BatchedPolicy:
    """It acts with a copy of the weights, on a stream of its own, so it neither sees the updates nor waits for them."""

    def __init__(self, network: Network, envs: int) -> None:
        self._envs = envs
        device = network.support.device
        self._network = copy.deepcopy(network).requires_grad_(False).eval()
        self._copies, self._originals = (list(n.state_dict().values()) for n in (self._network, network))
        self._graph = Graph(self._decide, device, urgent=True, recorded=not network.architecture.encoder)
        self._stream = torch.cuda.Stream(priority=-1) if device.type == "cuda" else None

    def catch_up(self) -> None:
        torch._foreach_copy_(self._copies, self._originals)
        if self._stream:
            self._stream.wait_stream(torch.cuda.current_stream())

    def __call__(self, questions: dict[int, PolicyInput], seed: int) -> dict[int, tuple[np.ndarray, np.ndarray]]:
        """Action values and the next memory for each question, which is keyed by its first row in the batch.

        The batch always has a row for every environment, so an answer cannot depend on who else asked.
        """
        rows = {start: slice(start, start + len(seen.frames)) for start, seen in questions.items()}
        batch = PolicyInput(
            *(np.zeros((self._envs, *part.shape[1:]), part.dtype) for part in questions[min(questions)])
        )
        for start, seen in questions.items():
            for whole, part in zip(batch, seen, strict=True):
                whole[rows[start]] = part
        with torch.cuda.stream(self._stream):
            answers = self._graph(batch._asdict(), seed).cpu().numpy()
        values, memory = np.hsplit(answers, [sum(self._network.architecture.spec.sizes)])
        return {start: (values[own].copy(), memory[own].copy()) for start, own in rows.items()}

    def _decide(self, seen: dict[str, Tensor], generator: torch.Generator) -> Tensor:
        frames, mode = seen["frames"][None], StochasticMode(generator, dropout=True, noise=True)
        first = torch.zeros(frames.shape[:2], dtype=torch.bool, device=frames.device)
        outputs, memory = self._network(frames, seen["inputs"][None], first, seen["memory"], mode)
        return torch.cat([self._network.action_values(outputs[0]), memory], 1)
