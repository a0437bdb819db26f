"""An LSTM that forgets at episode starts, which torch's cannot do in mid-sequence."""

from typing import Any

import torch
from torch import Tensor, nn


class LSTM(nn.Module):
    """Its state, [B, 2 × width], is explicit, and takes no gradient."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.input = nn.Linear(inputs, 4 * width)
        self.recurrent = nn.Linear(width, 4 * width, bias=False)

    def forward(self, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        hidden, cell = state.chunk(2, 1)
        admit, retain, reveal, candidate = (self.input(x) + self.recurrent(hidden)).chunk(4, 1)
        cell = retain.sigmoid() * cell + admit.sigmoid() * candidate.tanh()
        hidden = reveal.sigmoid() * cell.tanh()
        return hidden, torch.cat([hidden, cell], 1)

    def unroll(self, x: Tensor, first: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """x [T, B, inputs] and first [T, B] to outputs [T, B, width] and the state after them."""
        return _Unroll.apply(self.input(x), self.recurrent.weight, (~first).unsqueeze(2).float(), state)


class _Unroll(torch.autograd.Function):
    """The recurrence with its own backward pass: autograd's bookkeeping for each step costs more than its sums.

    The gates are in the order admit, retain, reveal, candidate.
    """

    @staticmethod
    def forward(ctx: Any, driven: Tensor, weight: Tensor, keep: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        width, recurrent = weight.shape[1], weight.t()
        hidden, cell = state.chunk(2, 1)
        outputs, history = [], []
        for drive, kept in zip(driven, keep, strict=True):
            old_hidden, old_cell = hidden * kept, cell * kept
            sums = torch.addmm(drive, old_hidden, recurrent)
            sums[:, -width:].mul_(2)
            gates = sums.sigmoid_()  # one pass over all four, as tanh(x) = 2 sigmoid(2x) - 1
            admit, retain, reveal, candidate = gates.chunk(4, 1)
            cell = (old_cell * retain).addcmul_(admit, candidate, value=2).sub_(admit)
            squashed = cell.tanh()
            hidden = reveal * squashed
            outputs.append(hidden)
            if ctx.needs_input_grad[0]:
                history.append((old_hidden, old_cell, gates, squashed))
        ctx.history, ctx.weight, ctx.keep = history, weight, keep
        state = torch.cat([hidden, cell], 1)
        ctx.mark_non_differentiable(state)
        return torch.stack(outputs), state

    @staticmethod
    def backward(ctx: Any, by_output: Tensor, _: Tensor) -> tuple[Tensor, Tensor, None, None]:
        old_hidden, old_cell, gates, squashed = map(torch.stack, zip(*ctx.history, strict=True))
        admit, retain, reveal, candidate = gates.chunk(4, 2)
        # Each sum's effect on the cell (for `reveal`, on the output), for all steps at once.
        by_sums = torch.cat([2 * candidate - 1, old_cell, squashed, 4 * admit], 2).mul_(gates * (1 - gates))
        cell_to_output, cell_to_next = reveal * (1 - squashed.square()), retain * ctx.keep
        by_hidden = by_cell = torch.zeros_like(by_output[0])
        steps = zip(by_output, by_sums, cell_to_output, cell_to_next, ctx.keep, strict=True)
        for t, (direct, by_sum, to_output, to_next, kept) in reversed(list(enumerate(steps))):
            by_hidden = by_hidden + direct
            by_cell = torch.addcmul(by_cell, by_hidden, to_output)
            by_sum.mul_(torch.cat([by_cell, by_cell, by_hidden, by_cell], 1))
            if t:
                by_hidden, by_cell = (by_sum @ ctx.weight).mul_(kept), by_cell * to_next
        return by_sums, by_sums.flatten(0, 1).t() @ old_hidden.flatten(0, 1), None, None
