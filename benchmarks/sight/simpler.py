"""Two simpler ways than `sight` to learn what holds on every map, as a user's parts. benchmarks/seeing.py runs them."""

import torch
from torch import nn
from torch.nn import functional as F

COLOURS = 3  # the channels after these are the engine's depth and mask
SHRUNK = (8, 40)


class ColoursOnly(nn.Module):
    """The default's convolutions, blind to the engine's buffers."""

    def __init__(self, shape):
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(COLOURS, 16, 4, 4), nn.ReLU(), nn.Conv2d(16, 32, 2, 2), nn.ReLU())

    def forward(self, pictures):
        colours = (pictures[:, :COLOURS] + 0.025).log()
        return self.layers(2 * (colours - colours.mean(3, keepdim=True))).flatten(1)


class DepthAndMask(nn.Module):
    """A loss: the encoder's features have to tell those buffers."""

    def __init__(self, features):
        super().__init__()
        self.head = nn.Linear(features, 2 * SHRUNK[0] * SHRUNK[1])

    def forward(self, batch, features):
        truth = F.adaptive_avg_pool2d(batch.pictures.flatten(0, 1)[:, COLOURS:], SHRUNK)
        return F.binary_cross_entropy_with_logits(self.head(features).view_as(truth), truth)


def random_colours(batch):
    """A transform: half of the sequences get their colours mixed at random, and another brightness."""
    count = batch.pictures.shape[1]
    mixing = (2 * torch.randn(count, COLOURS, COLOURS)).softmax(2) * (0.4 * torch.randn(count, COLOURS, 1)).exp()
    mixing[: count // 2] = torch.eye(COLOURS)
    batch.pictures = torch.einsum("boi,tbihw->tbohw", mixing, batch.pictures).clamp(max=1)
