"""A loss that ranks the choices which some advice recommends above the others. What it leaves open, the reward decides.

After Hester and others, "Deep Q-learning from demonstrations", 2017. A reward alone is slow to teach which way to turn,
since one wrong step costs next to nothing.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from doomq.advice import AS_GOOD, Effects, Labels
from doomq.learning.minibatch import Minibatch

_TEMPERATURE = 0.01  # of the support's width, so that the reward's scale does not matter


class Demonstration(nn.Module):
    effects: Tensor
    weight: Tensor  # a recorded update would not see a number change

    def __init__(self, advice: Callable[[Effects, Labels], Tensor], effects: Effects, weight: float) -> None:
        super().__init__()
        self._advice = advice
        self.register_buffer("weight", torch.tensor(weight))
        self.register_buffer("effects", torch.from_numpy(np.stack(effects)))

    def forward(self, batch: Minibatch, _: Tensor) -> Tensor:
        if self.weight.is_cpu and self.weight == 0:
            return self.weight.clone()
        faults = self._advice(Effects(*self.effects), {name: own[..., None] for name, own in batch.labels.items()})
        support, sizes = batch.network.support, batch.network.architecture.spec.sizes
        width = support[-1] - support[0] if len(support) > 1 else batch.values.detach().abs().max() + 1
        values, loss = batch.values / (_TEMPERATURE * width), torch.zeros_like(batch.rewards)
        for own, wrong in zip(values.split(sizes, 2), faults.split(sizes, 2), strict=True):
            recommended = own.masked_fill(wrong > wrong.amin(2, keepdim=True) + AS_GOOD, -torch.inf)
            loss = loss + own.logsumexp(2) - recommended.logsumexp(2)
        return self.weight * loss
