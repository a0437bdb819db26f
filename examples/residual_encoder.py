"""A residual encoder in place of doomq's convolutions."""

from torch import nn

import doomq


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.inner = nn.Sequential(nn.GroupNorm(4, width), nn.GELU(), nn.Conv2d(width, width, 3, padding=1))

    def forward(self, x):
        return x + self.inner(x)


class Residual(nn.Module):
    def __init__(self, shape):  # (channels, height, width)
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(shape[0], 16, 4, 4), Block(16), nn.GroupNorm(4, 16), nn.GELU())

    def forward(self, pictures):  # floats from 0 to 1, [N, channels, height, width]
        return self.layers(pictures).flatten(1)


run = doomq.train("defend_the_center", settings={"encoder": Residual}, steps=40_000)
print("kills:", run.eval["mean"]["kills"])
print("loaded again:", doomq.evaluate(run, episodes=2, trust_code=True)["mean"]["kills"])
