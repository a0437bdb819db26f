"""The one loss of every teacher: it ranks the advised choices above the others, and leaves the rest to the reward.

After Hester and others, "Deep Q-learning from demonstrations", 2017. A reward alone is slow to teach which way to turn,
since one wrong step costs next to nothing.
"""

import torch
from torch import Tensor, nn

from doomq.learning.minibatch import Minibatch

_TEMPERATURE = 0.01  # of the support's width, so that the reward's scale does not matter


class TeacherLoss(nn.Module):
    weight: Tensor  # a recorded update would not see a number change

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("weight", torch.tensor(0.0))

    def forward(self, batch: Minibatch, _: Tensor) -> Tensor:
        if self.weight.is_cpu and self.weight == 0:
            return self.weight.clone()
        support, sizes = batch.network.support, batch.network.architecture.spec.sizes
        width = support[-1] - support[0] if len(support) > 1 else batch.values.detach().abs().max() + 1
        values = batch.values / (_TEMPERATURE * width)
        groups = zip(values.split(sizes, 2), values.masked_fill(batch.advice, -torch.inf).split(sizes, 2), strict=True)
        return self.weight * torch.stack([own.logsumexp(2) - advised.logsumexp(2) for own, advised in groups]).sum(0)
