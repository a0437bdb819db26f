"""Smoothing, and the second paper's run score."""

import math
from collections.abc import Sequence
from itertools import accumulate
from statistics import fmean

TEST_SMOOTHING = 0.8


def smooth(values: Sequence[float], old: float = TEST_SMOOTHING) -> list[float]:
    """An exponential moving average that starts at the first value."""
    return list(accumulate(values, lambda average, value: old * average + (1 - old) * value))


def run_score(test_means: Sequence[float]) -> float:
    """Aitchison's: the mean of the best tenth of the smoothed tests."""
    return fmean(sorted(smooth(test_means))[-math.ceil(len(test_means) / 10) :])
