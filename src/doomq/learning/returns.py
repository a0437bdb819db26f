"""Returns over sequences [T, B]. `discounts` is 0 after a terminal step; `continues` is as in `Batch`."""

import torch
from torch import Tensor


def multi_step(rewards: Tensor, discounts: Tensor, continues: Tensor, steps: int) -> tuple[Tensor, Tensor, Tensor]:
    """For each t: the discounted sum of up to `steps` rewards, the discount on what follows, and the last t summed."""
    own = torch.arange(len(rewards), device=rewards.device)[:, None].expand_as(rewards)
    total, discount, last = rewards, discounts, own
    for _ in range(steps - 1):
        total = torch.where(continues, rewards + discounts * total.roll(-1, 0), rewards)
        discount = torch.where(continues, discounts * discount.roll(-1, 0), discounts)
        last = torch.where(continues, last.roll(-1, 0), own)
    return total, discount, last


def lambda_returns(rewards: Tensor, discounts: Tensor, continues: Tensor, next_values: Tensor, trace: float) -> Tensor:
    """Peng's Q(λ): G[t] = r[t] + γ ((1 − λ) V[t+1] + λ G[t+1]), with λ = 0 where the sequence does not continue."""
    carried = discounts * continues * trace
    returns = rewards + (discounts - carried) * next_values
    for t in reversed(range(len(returns) - 1)):
        returns[t].addcmul_(carried[t], returns[t + 1])
    return returns
