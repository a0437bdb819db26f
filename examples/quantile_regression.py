"""QR-DQN (Dabney and others, 2018): a head that gives quantiles of the return, and the loss that trains them."""

import torch
from torch import nn
from torch.nn import functional as F

import doomq

QUANTILES = 16


class Quantiles(nn.Module):
    def __init__(self, inputs, choices):
        super().__init__()
        self.value, self.advantage = nn.Linear(inputs, QUANTILES), nn.Linear(inputs, choices * QUANTILES)

    def forward(self, x):  # [..., inputs] to [..., choices, QUANTILES]
        advantage = self.advantage(x).unflatten(-1, (-1, QUANTILES))
        return self.value(x).unsqueeze(-2) + advantage - advantage.mean(-2, keepdim=True)

    def values(self, outputs):  # what the agent acts on
        return outputs.mean(-1)


def quantile_loss(batch, features):
    network = batch.network
    taken = network.of_actions(batch.outputs, batch.actions)  # [T, B, QUANTILES]
    following = network.of_actions(batch.next_target_outputs, network.greedy(batch.next_outputs))
    targets = batch.rewards[..., None] + batch.discount * ~batch.terminal[..., None] * following
    errors = targets[..., None, :] - taken[..., None]  # each quantile against each target
    levels = (torch.arange(QUANTILES, device=errors.device)[:, None] + 0.5) / QUANTILES
    huber = F.huber_loss(errors, torch.zeros_like(errors), reduction="none")
    return ((levels - (errors < 0).float()).abs() * huber).mean(3).sum(2)


settings = {"head": Quantiles, "losses": quantile_loss, "temporal_difference": False}
run = doomq.train("defend_the_center", settings=settings, steps=40_000)
print("kills:", run.eval["mean"]["kills"])
