"""The range of the returns seen, from which a support can set itself whatever the reward's scale."""

from dataclasses import dataclass

from numpy.typing import NDArray

MARGIN = 0.1  # of the range, on each side: room for a better policy, and for the Gaussian's tails
LOOKBACK = 256  # steps


@dataclass
class ReturnRange:
    low: float = 0.0
    high: float = 0.0

    def observe(self, rewards: NDArray, ends: NDArray, discount: float) -> None:
        """Widen to the discounted returns in rewards [T, players]."""
        returns, carried = rewards.astype(float), discount * ~ends
        span = 1
        while span < len(returns):  # each pass doubles the steps summed
            returns[:-span] += carried[:-span] * returns[span:]
            carried[:-span] *= carried[span:].copy()
            span *= 2
        self.low, self.high = min(self.low, float(returns.min())), max(self.high, float(returns.max()))

    def support(self) -> tuple[float, float]:
        margin = MARGIN * (self.high - self.low) or 1.0
        return self.low - margin, self.high + margin
