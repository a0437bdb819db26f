"""Dropout and noisy layers that draw from a given generator."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from doomq.network.stochastic import DETERMINISTIC, StochasticMode


def dropout(x: Tensor, rate: float, mode: StochasticMode) -> Tensor:
    if not (rate and mode.dropout):
        return x
    keep = torch.rand(x.shape, generator=mode.generator, device=x.device).ge_(rate)
    return x * keep.div_(1 - rate)


class Linear(nn.Linear):
    """A linear layer; if `noisy`, with factorised Gaussian noise on its weights (Fortunato et al., 2018)."""

    def __init__(self, inputs: int, outputs: int, noisy: bool) -> None:
        super().__init__(inputs, outputs)
        self._noisy, bound = noisy, 1 / math.sqrt(inputs)
        if noisy:
            self.weight_noise = nn.Parameter(torch.full((outputs, inputs), bound / 2))
            self.bias_noise = nn.Parameter(torch.full((outputs,), bound / 2))

    def forward(self, x: Tensor, mode: StochasticMode = DETERMINISTIC) -> Tensor:
        if not (self._noisy and mode.noise):
            return F.linear(x, self.weight, self.bias)
        noise = torch.randn(sum(self.weight.shape), generator=mode.generator, device=x.device)
        out, into = (noise.sign() * noise.abs().sqrt()).split(list(self.weight.shape))
        return F.linear(x, self.weight + self.weight_noise * out.outer(into), self.bias + self.bias_noise * out)
