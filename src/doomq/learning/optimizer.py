"""Adam and RMSProp with PyTorch's defaults, through their functional forms, and a user's optimizer.

`torch.optim.Optimizer` imports the compiler stack, which takes seconds, and keeps its state in a form for pickling.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.optim.adam import adam
from torch.optim.rmsprop import rmsprop

from doomq.experience import Weights
from doomq.learning.state import pack, unpack
from doomq.network.architecture import Architecture
from doomq.network.compiled.library import Step, bound, run
from doomq.plugins.part import Part


class Optimizer:
    def __init__(self, kind: str, parameters: Mapping[str, Tensor]) -> None:
        self._kind, self._names, self._parameters = kind, list(parameters), list(parameters.values())
        self._state = {
            "step": [torch.zeros((), device=p.device if kind == "adam" else "cpu") for p in self._parameters],
            "square": [torch.zeros_like(p) for p in self._parameters],
            "mean": [torch.zeros_like(p) for p in self._parameters if kind == "adam"],
        }

    @torch.no_grad()
    def step(self, gradients: list[Tensor], rate: float) -> None:
        steps, squares, means = self._state["step"], self._state["square"], self._state["mean"]
        if self._kind == "adam":
            adam(
                self._parameters, gradients, means, squares, [], steps, fused=True,
                amsgrad=False, beta1=0.9, beta2=0.999, lr=rate, weight_decay=0, eps=1e-8, maximize=False,
            )  # fmt: skip
        else:
            rmsprop(
                self._parameters, gradients, squares, [], [], steps, foreach=True,
                lr=rate, alpha=0.99, eps=1e-8, weight_decay=0, momentum=0, centered=False,
            )  # fmt: skip

    def export(self) -> dict[str, np.ndarray]:
        return {name: tensor.to("cpu", copy=True).numpy() for name, tensor in self._named().items()}

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        for name, tensor in self._named().items():
            tensor.copy_(torch.from_numpy(arrays[name]).view_as(tensor))

    def _named(self) -> dict[str, Tensor]:
        return {
            f"{kind}.{name}": tensor
            for kind, tensors in self._state.items()
            for name, tensor in zip(self._names, tensors, strict=False)
        }


class CompiledAdam(Optimizer):
    """For a compiled update, whose gradients are always in the same place."""

    def __init__(self, parameters: Mapping[str, Tensor]) -> None:
        super().__init__("adam", parameters)
        self._rate, self._steps = np.zeros(1, np.float32), list[Step]()

    def step(self, gradients: list[Tensor], rate: float) -> None:
        if not self._steps:
            every = self._parameters, gradients, self._state["mean"], self._state["square"], self._state["step"]
            for tensors in zip(*every, strict=True):
                *arrays, step = (tensor.detach().view(-1).numpy() for tensor in tensors)
                self._steps.append(bound("adam", *arrays, len(arrays[0]), step, self._rate))
        self._rate[0] = rate
        run(self._steps)


class PluggedOptimizer:
    """Any `torch.optim.Optimizer`. The schedule scales each group's own learning rate."""

    def __init__(self, part: Part, parameters: Mapping[str, Tensor], rate: float) -> None:
        self._part, self._parameters, make = part, list(parameters.values()), part.load()
        if "lr" in getattr(make, "keywords", {}):
            raise part.problem("is given an lr, which the run's schedule would replace; set learning_rate instead")
        self._optimizer = part.call(lambda: make(list(self._parameters), lr=rate))
        if not isinstance(self._optimizer, torch.optim.Optimizer):
            raise part.problem(f"gave a {type(self._optimizer).__name__}, and must give a torch.optim.Optimizer")
        self.hooks = [(part, hook) for hook in [getattr(self._optimizer, "after_update", None)] if hook]
        self._shares = [group["lr"] / rate for group in self._optimizer.param_groups]

    def step(self, gradients: list[Any], rate: float) -> None:
        for parameter, gradient in zip(self._parameters, gradients, strict=True):
            parameter.grad = gradient
        for group, share in zip(self._optimizer.param_groups, self._shares, strict=True):
            group["lr"] = share * rate
        self._part.call(self._optimizer.step)
        for parameter in self._parameters:
            parameter.grad = None

    def export(self) -> Weights:
        return pack(self._part, self._optimizer.state_dict())

    def restore(self, arrays: Weights) -> None:
        self._part.call(self._optimizer.load_state_dict, unpack(arrays, self._parameters[0].device))


def try_optimizer(part: Part, architecture: Architecture, rate: float) -> None:
    """Before any run depends on it."""
    shapes = architecture.shapes | {
        name: shape for own in architecture.plugged for name, shape in own.parameters.items()
    }
    parameters = {name: torch.nn.Parameter(torch.empty(shape, device="meta")) for name, shape in shapes.items()}
    PluggedOptimizer(part, parameters, rate)
