"""Adam and RMSProp with PyTorch's defaults, through their functional forms.

`torch.optim.Optimizer` imports the compiler stack, which takes seconds, and keeps its state in a form for pickling.
"""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor
from torch.optim.adam import adam
from torch.optim.rmsprop import rmsprop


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
