"""A self-predictive loss (SPR: Schwarzer and others, 2021): predict what an averaged encoder makes of the next step."""

import copy

import torch
from torch import nn
from torch.nn import functional as F

import doomq


class SelfPredictive(nn.Module):
    def __init__(self, features, choices):
        super().__init__()
        self.seen, self.done = nn.Linear(features, 64), nn.Embedding(choices, 64)
        self.predict = nn.Linear(64, features)
        self.average = None

    def forward(self, batch, features):
        if self.average is None:  # as a layer of this module, it is checkpointed with it
            self.average = copy.deepcopy(batch.network.encoder).requires_grad_(False)
        with torch.no_grad():
            wanted = self.average(batch.next_pictures.flatten(0, 1)).view_as(features)
        guess = self.predict(F.relu(self.seen(features) + self.done(batch.actions[..., 0])))
        return (1 - F.cosine_similarity(guess, wanted, dim=2)) * ~batch.terminal

    def after_update(self, network):
        online = network.encoder.state_dict()  # with the features' mean, which moves as the encoder learns
        for name, own in self.average.state_dict().items():
            own.lerp_(online[name], 0.01)


run = doomq.train("defend_the_center", settings={"losses": SelfPredictive}, steps=40_000)
print("kills:", run.eval["mean"]["kills"])
