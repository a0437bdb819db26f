"""A function that is recorded once and then replayed: setting off its hundreds of small operations outweighs them."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Generic, TypeVar

import numpy as np
import torch
from torch import Tensor

from doomq.network.device import products_in_tf32, send, staged

if TYPE_CHECKING:
    from doomq.network.tape import Tape

TAPE_CEILING = "2.14"  # the first version of torch on which tests/test_tape.py has not passed
Result = TypeVar("Result")
Arrays = Mapping[str, np.ndarray | Tensor]


class Graph(Generic[Result]):
    """A CUDA graph on a GPU, and a tape on a CPU. Each call may overwrite the tensors that the last one returned.

    `function` must change nothing, take the same shapes every time, keep to torch, and on a GPU read no number back.
    Otherwise, as with a user's code, turn `recorded` off, and it is simply called.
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
        self._recorded = recorded and (device.type == "cuda" or torch.__version__ < f"{TAPE_CEILING}.dev0")
        self._generator = torch.Generator(device)
        self._inputs: dict[str, Tensor] = {}
        self._recording: torch.cuda.CUDAGraph | Tape | None = None

    def __call__(self, arrays: Arrays, seed: int) -> Result:
        if not self._recorded:
            tensors = {name: send(array, self._device) for name, array in arrays.items()}
            return self._function(tensors, self._generator.manual_seed(seed))
        if self._recording is None:
            self._inputs = {name: send(array, self._device).clone() for name, array in arrays.items()}
            self._recording = self._record_on_gpu() if self._device.type == "cuda" else self._record_on_cpu()
        for name, recorded in self._inputs.items():
            if recorded.numel():
                recorded.copy_(staged(arrays[name], self._device), non_blocking=True)
        self._generator.manual_seed(seed)
        if self._recording.replay() is False:
            self._recording = None
            return self(arrays, seed)
        return self._result

    def forget(self) -> None:
        """For when a number that the function reads has changed: a recording holds the old one."""
        self._recording = None

    def _record_on_cpu(self) -> "Tape":
        from doomq.network.tape import Tape

        with (tape := Tape()):
            self._result = self._function(self._inputs, self._generator)
        return tape

    def _record_on_gpu(self) -> torch.cuda.CUDAGraph:
        graph = torch.cuda.CUDAGraph()
        graph.register_generator_state(self._generator)
        # Graphs that run at once need streams of their own here, because cuBLAS keeps a workspace for each stream.
        stream = torch.cuda.Stream(priority=-self._urgent)
        stream.wait_stream(torch.cuda.current_stream())
        with products_in_tf32(self._tf32):
            with torch.cuda.stream(stream):
                self._function(self._inputs, self._generator)  # libraries set themselves up, which cannot be recorded
            with torch.cuda.graph(graph, stream=stream):
                self._result = self._function(self._inputs, self._generator)
        return graph
