"""A second head that guesses, from the encoder's features, where the player is facing."""

import torch
from torch import nn

import doomq


class Compass(nn.Module):
    labels = ("ANGLE",)  # game variables that are stored for this loss, and never shown to the agent

    def __init__(self, features):
        super().__init__()
        self.head = nn.Linear(features, 2)

    def forward(self, batch, features):  # features are [T, B, F]
        angle = batch.labels["ANGLE"].deg2rad()
        truth = torch.stack([angle.sin(), angle.cos()], 2)
        return 0.1 * (self.head(features) - truth).square().mean(2)  # one loss for each step, [T, B]


run = doomq.train("defend_the_center", settings={"losses": [Compass]}, steps=40_000)
print("kills:", run.eval["mean"]["kills"], "- the loss's curve is in", run.run / "report.html")
