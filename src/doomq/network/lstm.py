"""An LSTM that forgets at episode starts, which torch's cannot do in mid-sequence."""

import torch
from torch import Tensor, nn


class LSTM(nn.Module):
    """Its state is [B, 2 × width]: the output, and then the cell."""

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
        for driven, kept in zip(self.input(x), (~first).unsqueeze(2).float(), strict=True):
            hidden, cell = self._step(driven, hidden * kept, cell * kept)
            outputs.append(hidden)
        return torch.stack(outputs), torch.cat([hidden, cell], 1)

    def _step(self, driven: Tensor, hidden: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
        gates, candidate = (driven + self.recurrent(hidden)).split(3 * cell.shape[1], 1)
        admit, retain, reveal = gates.sigmoid().chunk(3, 1)
        cell = retain * cell + admit * candidate.tanh()
        return reveal * cell.tanh(), cell
