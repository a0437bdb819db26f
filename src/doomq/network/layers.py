"""Dropout and noisy layers that draw from a given generator, and the LSTM."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from doomq.network.architecture import DETERMINISTIC, StochasticMode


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


class LSTM(nn.Module):
    """Unlike torch's, it can forget in mid-sequence. Its state is [B, 2 × width]: the output, and then the cell."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.input = nn.Linear(inputs, 4 * width)
        self.recurrent = nn.Linear(width, 4 * width, bias=False)

    def forward(self, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        hidden, cell = self._step(self.input(x), *state.chunk(2, 1))
        return hidden, torch.cat([hidden, cell], 1)

    def unroll(self, x: Tensor, first: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """x [T, B, inputs] and first [T, B] to outputs [T, B, width] and the state after them."""
        (hidden, cell), outputs = state.chunk(2, 1), []
        inputs, step = self._fused(self.input(x)) if x.is_cuda else (self.input(x), self._step)
        for driven, kept in zip(inputs, (~first).unsqueeze(2).float(), strict=True):
            hidden, cell = step(driven, hidden * kept, cell * kept)
            outputs.append(hidden)
        return torch.stack(outputs), torch.cat([hidden, cell], 1)

    def _fused(self, inputs: Tensor) -> tuple[Tensor, Callable[[Tensor, Tensor, Tensor], tuple[Tensor, Tensor]]]:
        """On a GPU, torch's cell is one kernel where ours is eight. It has the last two gates the other way round."""

        def reordered(gates: Tensor, axis: int) -> Tensor:
            admit, retain, reveal, candidate = gates.chunk(4, axis)
            return torch.cat([admit, retain, candidate, reveal], axis)

        weight, fused = reordered(self.recurrent.weight, 0), torch.ops.aten._thnn_fused_lstm_cell
        return reordered(inputs, 2), lambda driven, hidden, cell: fused(driven, F.linear(hidden, weight), cell)[:2]

    def _step(self, driven: Tensor, hidden: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
        gates, candidate = (driven + self.recurrent(hidden)).split(3 * cell.shape[1], 1)
        admit, retain, reveal = gates.sigmoid().chunk(3, 1)
        cell = retain * cell + admit * candidate.tanh()
        return reveal * cell.tanh(), cell
