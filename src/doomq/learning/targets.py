"""Targets as pure functions: returns over sequences [T, B], and distributions over a support [atoms].

`discounts` is 0 after a terminal step; `continues` is as in `Batch`. A support is evenly spaced.
"""

import math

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


SIGMA_IN_BINS = 0.75
_GRAINS = 2.0**60  # mass is summed in whole grains, because a GPU adds in an order that varies


def project(probabilities: Tensor, rewards: Tensor, discounts: Tensor, support: Tensor) -> Tensor:
    """C51: move each atom z of [..., atoms] to r + γz, clipped, and share its mass between its two neighbours."""
    atoms = len(support)
    moved = rewards[..., None] + discounts[..., None] * support
    place = ((moved - support[0]) * ((atoms - 1) / (support[-1] - support[0]))).clamp(0, atoms - 1)
    below = place.floor().nan_to_num().clamp(max=atoms - 2)
    upper_mass = probabilities * (place - below)
    projected = torch.zeros_like(probabilities, dtype=torch.int64)
    for offset, mass in enumerate([probabilities - upper_mass, upper_mass]):
        projected.scatter_add_(-1, below.long() + offset, (mass * _GRAINS).long())
    return projected.to(probabilities.dtype) / _GRAINS


def gaussian_histogram(values: Tensor, support: Tensor) -> Tensor:
    """HL-Gauss (Imani and White, 2018): a narrow Gaussian around each value [...], integrated over each bin."""
    atoms = len(support)
    place = ((values - support[0]) * ((atoms - 1) / (support[-1] - support[0]))).clamp(0, atoms - 1)
    edges = torch.arange(atoms + 1, device=values.device) - 0.5
    masses = torch.erf((edges - place[..., None]) / (SIGMA_IN_BINS * math.sqrt(2))).diff()
    return masses / masses.sum(-1, keepdim=True)
