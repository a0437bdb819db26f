"""Smoothing, the second paper's run score, and intervals over seeds."""

import math
from collections.abc import Sequence
from itertools import accumulate
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

TEST_SMOOTHING = 0.8


def smooth(values: Sequence[float], old: float = TEST_SMOOTHING) -> list[float]:
    """An exponential moving average that starts at the first value."""
    return list(accumulate(values, lambda average, value: old * average + (1 - old) * value))


def run_score(test_means: Sequence[float]) -> float:
    """Aitchison's: the mean of the best tenth of the smoothed tests."""
    return fmean(sorted(smooth(test_means))[-math.ceil(len(test_means) / 10) :])


def interval(values: ArrayLike) -> tuple[Any, Any] | None:
    """A 95% percentile bootstrap interval of the mean over the first axis; one value has none."""
    sample = np.asarray(values, float)
    if len(sample) < 2:
        return None
    from scipy.stats import bootstrap  # a second to import, which a lone run's report can spare

    found = bootstrap((sample,), np.mean, n_resamples=2000, method="percentile", rng=0).confidence_interval
    return found.low.tolist(), found.high.tolist()
