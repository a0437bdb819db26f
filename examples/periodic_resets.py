"""Periodic resets (Nikishin and others, 2022), with weight decay: the head starts afresh, and the replay stays."""

import functools

import torch
from torch import nn

import doomq


class Resets(nn.Module):
    def __init__(self, period=500):  # updates
        super().__init__()
        self.period = period
        self.register_buffer("updates", torch.tensor(0))  # a buffer is checkpointed

    def after_update(self, network):
        self.updates += 1
        if self.updates % self.period == 0 and self.updates <= 2 * self.period:  # the end is left for recovering
            network.advantage.reset_parameters()
            network.value.reset_parameters()


settings = {"after_update": Resets, "optimizer": functools.partial(torch.optim.AdamW, weight_decay=0.1)}
run = doomq.train("defend_the_center", settings=settings, steps=40_000)
print("kills:", run.eval["mean"]["kills"])
