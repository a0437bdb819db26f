"""Adam and RMSProp with PyTorch's defaults, through their functional forms.

`torch.optim.Optimizer` imports the compiler stack, which takes seconds, and keeps its state in a form for pickling.
"""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.adam import adam
from torch.optim.rmsprop import rmsprop


class Optimizer:
    def __init__(self, kind: str, network: nn.Module) -> None:
        self._kind = kind
        self._names = [name for name, _ in network.named_parameters()]
        self._parameters: list[Tensor] = list(network.parameters())
        self._state = {
            "step": [torch.zeros((), device="cpu" if kind == "rmsprop" else p.device) for p in self._parameters],
            "square": [torch.zeros_like(p) for p in self._parameters],
            "mean": [torch.zeros_like(p) for p in self._parameters if kind != "rmsprop"],
        }

    @torch.no_grad()
    def step(self, gradients: list[Tensor], rate: float) -> None:
        steps, squares, means = self._state["step"], self._state["square"], self._state["mean"]
        if self._kind == "muon":
            import os
            rest = []
            for i, (n, p, g, m) in enumerate(zip(self._names, self._parameters, gradients, means)):
                if p.dim() < 2 or n.startswith(tuple(os.environ.get("SKIP", "advantage,value").split(","))):
                    rest.append(i)
                    continue
                m.lerp_(g, 0.1)
                u = g.lerp_(m, 0.9).flatten(1)
                tall = u.shape[0] > u.shape[1]
                x = u.T if tall else u
                x = x / (x.norm() + 1e-12)
                for a, b, c in [(8.2, -23.5, 17.3), (4.1, -2.95, 0.545), (3.9, -2.9, 0.55), (3.3, -2.5, 0.51)][:4]:
                    A = x @ x.T
                    x = torch.addmm(x, torch.addmm(A, A, A, beta=b, alpha=c), x, beta=a)
                p.add_((x.T if tall else x).reshape(p.shape), alpha=-rate * float(os.environ.get("MS", 0.4)) * max(u.shape) ** 0.5)
            pick = lambda xs: [xs[i] for i in rest]
            adam(
                pick(self._parameters), pick(gradients), pick(means), pick(squares), [], pick(steps), fused=True,
                amsgrad=False, beta1=0.9, beta2=0.999, lr=rate, weight_decay=0, eps=1e-8, maximize=False,
            )  # fmt: skip
        elif self._kind == "adam":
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
