"""Curiosity (RND: Burda and others, 2019): a reward for pictures on which one network cannot yet imitate another."""

import torch
from torch import nn

import doomq


def small_network(channels):
    pool = nn.AdaptiveAvgPool2d((2, 8))
    return nn.Sequential(nn.Conv2d(channels, 16, 4, 4), nn.LeakyReLU(), pool, nn.Flatten(), nn.Linear(256, 32))


class Curiosity(nn.Module):
    def __init__(self, shape):  # (channels, height, width)
        super().__init__()
        self.fixed, self.imitator = small_network(shape[0]).requires_grad_(False), small_network(shape[0])
        self.register_buffer("usual", torch.zeros(()))  # a buffer is checkpointed

    def forward(self, batch):
        pictures = 8 * batch.next_pictures.flatten(0, 1) - 2
        errors = (self.imitator(pictures) - self.fixed(pictures)).square().mean(1).view_as(batch.rewards)
        surprise = errors.detach()
        self.usual.lerp_(surprise.mean(), 0.05 if self.usual else 1.0)
        batch.rewards += 0.02 * (surprise / self.usual).clamp(max=5) * ~batch.terminal
        return errors  # a loss, which trains the imitator


run = doomq.train("defend_the_center", settings={"transforms": Curiosity}, steps=40_000)
print("kills:", run.eval["mean"]["kills"])
