"""The one loss of every teacher: it ranks the advised choices above the others, and leaves the rest to the reward.

After Hester and others, "Deep Q-learning from demonstrations", 2017. A reward alone is slow to teach which way to turn,
since one wrong step costs next to nothing.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from doomq.learning.minibatch import Minibatch

_LEAST_TAUGHT = 0.25  # the loss is a mean over the steps with advice, unless they are fewer than this share
_TEMPERATURE = 0.01  # of the support's width, so that the reward's scale does not matter


class TeacherLoss(nn.Module):
    weight: Tensor  # a recorded update would not see a number change
    outside: Tensor  # [groups, choices]

    def __init__(self, sizes: Sequence[int]) -> None:
        super().__init__()
        self.register_buffer(
            "outside", ~torch.eye(len(sizes), dtype=torch.bool).repeat_interleave(torch.tensor(sizes), 1)
        )
        self.register_buffer("weight", torch.tensor(0.0))

    def forward(self, batch: Minibatch, _: Tensor) -> Tensor:
        if self.weight.is_cpu and self.weight == 0:
            return self.weight.clone()
        support = batch.network.support
        width = support[-1] - support[0] if len(support) > 1 else batch.values.detach().abs().max() + 1
        values = (batch.values / (_TEMPERATURE * width))[:, :, None]
        every, advised = (
            torch.where(left_out, -torch.inf, values)
            for left_out in (self.outside, self.outside | batch.advice[:, :, None])
        )
        taught = batch.advice.any(2).float().mean().clamp(min=_LEAST_TAUGHT)
        return self.weight / taught * (every.logsumexp(3) - advised.logsumexp(3)).sum(2)
