from torch import nn


class Encoder(nn.Module):
    def __init__(self, shape):
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(shape[0], 4, 4, 4), nn.BatchNorm2d(4), nn.GELU(), nn.Flatten())

    def forward(self, pictures):
        return self.layers(pictures)


class Guess(nn.Module):
    labels = ("POSITION_Y",)

    def __init__(self, features):
        super().__init__()
        self.head = nn.Linear(features, 1)

    def forward(self, batch, features):
        return (self.head(features)[..., 0] - batch.labels["POSITION_Y"] / 99).square()


def thrifty(step):
    return step.reward + step.after["AMMO2"] - step.before["AMMO2"]
