"""The range of the returns seen, from which a support can set itself whatever the reward's scale."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

MARGIN = 0.1  # of the range, on each side: room for a better policy, and for the Gaussian's tails
# A potential gets a fixed room. Followed, its rare large changes would stretch the support under a trained network.
MARGIN_FOR_A_POTENTIAL = 0.6
LOOKBACK = 256  # steps


@dataclass
class ReturnRange:
    low: float = 0.0
    high: float = 0.0
    margin: float = MARGIN

    @classmethod
    def within(cls, support: NDArray, margin: float = MARGIN) -> "ReturnRange":
        """The range that gave this support."""
        low, high = float(support[0]), float(support[-1])
        room = (high - low) * margin / (1 + 2 * margin)
        return cls(low + room, high - room, margin)

    def observe(self, rewards: NDArray, terminal: NDArray, acted: NDArray, discount: float) -> None:
        """Widen to the discounted returns in records [T, envs]."""
        returns = discounted_returns(rewards, terminal, acted, discount)
        self.low, self.high = min(self.low, float(returns.min())), max(self.high, float(returns.max()))

    def support(self) -> tuple[float, float]:
        room = self.margin * (self.high - self.low) or 1.0
        return self.low - room, self.high + room


def discounted_returns(rewards: NDArray, terminal: NDArray, acted: NDArray, discount: float) -> NDArray:
    """From each of the records [T, envs]."""
    # Targets bootstrap past a timeout and past the newest step. What follows is put at the one value that, given
    # to every state, would fit these steps: 100 for +1 a step at a discount of 0.99, however short the episodes.
    leaked = (1 - discount * ~terminal)[acted].sum()
    beyond = rewards[acted].sum(dtype=float) / leaked if leaked else 0.0
    returns, carried = np.where(acted, rewards.astype(float), beyond), discount * (acted & ~terminal)
    returns[-1] += carried[-1] * beyond
    span = 1
    while span < len(returns):  # each pass doubles the steps summed
        returns[:-span] += carried[:-span] * returns[span:]
        carried[:-span] *= carried[span:].copy()
        span *= 2
    return returns
