"""A function replayed as a CUDA graph: launching its hundreds of small kernels one by one takes longer than they do."""

from collections.abc import Callable, Mapping
from typing import Generic, TypeVar

import numpy as np
import torch
from torch import Tensor

from doomq.network.device import products_in_tf32, send, staged

Result = TypeVar("Result")
Arrays = Mapping[str, np.ndarray | Tensor]


class Graph(Generic[Result]):
    """`function` must change nothing, and take the same shapes every time. Otherwise, as with a user's code, turn
    `recorded` off, and it is simply called, as it always is on a CPU.

    On a GPU, each call overwrites the tensors that the last one returned.
    """

    def __init__(
        self,
        function: Callable[[dict[str, Tensor], torch.Generator], Result],
        device: torch.device,
        tf32: bool = False,
        urgent: bool = False,
        recorded: bool = True,
    ) -> None:
        self._function, self._device, self._tf32, self._urgent = function, device, tf32, urgent
        self._recorded = recorded and device.type == "cuda"
        self._generator = torch.Generator(device)
        self._inputs: dict[str, Tensor] = {}

    def __call__(self, arrays: Arrays, seed: int) -> Result:
        if not self._recorded:
            tensors = {name: send(array, self._device) for name, array in arrays.items()}
            return self._function(tensors, self._generator.manual_seed(seed))
        if not self._inputs:
            self._record(arrays)
        for name, recorded in self._inputs.items():
            if recorded.numel():
                recorded.copy_(staged(arrays[name], self._device), non_blocking=True)
        self._generator.manual_seed(seed)
        self._graph.replay()
        return self._result

    def _record(self, arrays: Arrays) -> None:
        self._inputs = {name: send(array, self._device).clone() for name, array in arrays.items()}
        self._graph = torch.cuda.CUDAGraph()
        self._graph.register_generator_state(self._generator)
        # Graphs that run at once need streams of their own here, because cuBLAS keeps a workspace for each stream.
        stream = torch.cuda.Stream(priority=-self._urgent)
        stream.wait_stream(torch.cuda.current_stream())
        with products_in_tf32(self._tf32):
            with torch.cuda.stream(stream):
                self._function(self._inputs, self._generator)  # libraries set themselves up, which cannot be recorded
            with torch.cuda.graph(self._graph, stream=stream):
                self._result = self._function(self._inputs, self._generator)
