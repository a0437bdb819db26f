"""A GRU in place of doomq's LSTM."""

from torch import nn

import doomq


class GRU(nn.Module):
    state_size = 64  # numbers carried from step to step; they are zeros at an episode's start

    def __init__(self, inputs):
        super().__init__()
        self.cell = nn.GRUCell(inputs, self.state_size)

    def forward(self, x, state):  # [B, inputs] and [B, state_size]
        state = self.cell(x, state)
        return state, state  # the output, and the next state


run = doomq.train("defend_the_center", settings={"core": GRU}, steps=40_000)
print("kills:", run.eval["mean"]["kills"])
