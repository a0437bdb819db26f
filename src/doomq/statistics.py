"""95% intervals, over episodes and over seeds. tests/test_statistics.py checks by simulation how often they cover."""

import math
from collections.abc import Sequence
from functools import partial
from statistics import fmean, stdev

import numpy as np

Interval = tuple[float, float]
# SciPy takes a second to import, which a lone run's report can spare, so each function imports it for itself.


def paired_interval(differences: Sequence[float]) -> Interval:
    return _around(fmean(differences), stdev(differences) / math.sqrt(len(differences)), len(differences) - 1)


def episodes_needed(differences: Sequence[float]) -> int | None:
    """For an 80% chance of telling a difference of this size from none, to two digits."""
    if abs(fmean(differences)) <= stdev(differences) / 100:
        return None
    return max(2 * len(differences), int(float(f"{(2.8 * stdev(differences) / fmean(differences)) ** 2:.2g}")))


def interquartile_mean(scores: Sequence[float]) -> float:
    """The mean without the best and the worst quarter, in whole seeds."""
    return float(_trimmed_mean(np.asarray(scores, float), 0.25))


def interval(scores: Sequence[float], trim: float = 0.0) -> Interval | None:
    """Of the mean over seeds or, with a trim of 0.25, of their interquartile mean. One seed has none."""
    if len(scores) < 2:
        return None
    centre, error = _bootstrap(scores, trim)
    return _around(centre, error, len(scores) - 1)


def difference_interval(scores: Sequence[float], baseline: Sequence[float]) -> Interval | None:
    """Of two interquartile means, with Welch's degrees of freedom."""
    if min(len(scores), len(baseline)) < 2:
        return None
    (ours, a), (theirs, b) = _bootstrap(scores, 0.25), _bootstrap(baseline, 0.25)
    weight = a**4 / (len(scores) - 1) + b**4 / (len(baseline) - 1)
    return _around(ours - theirs, math.hypot(a, b), (a**2 + b**2) ** 2 / weight if weight else 1)


def margin(*samples: tuple[float, int]) -> float:
    """Half the width of Welch's interval for a difference of means, from each one's population std and count."""
    from scipy.special import stdtrit  # far quicker to import than scipy.stats

    if min(count for _, count in samples) < 2:
        return math.inf
    errors = [(std**2 / (count - 1), count - 1) for std, count in samples]
    total, weight = sum(error for error, _ in errors), sum(error**2 / freedom for error, freedom in errors)
    return math.sqrt(total) * float(stdtrit(total**2 / weight, 0.975)) if weight else 0.0


def _bootstrap(scores: Sequence[float], trim: float) -> tuple[float, float]:
    """The statistic and its standard error. With few seeds, the bootstrap's own percentiles are far too narrow."""
    from scipy import stats

    sample, statistic = np.asarray(scores, float), partial(_trimmed_mean, trim=trim)
    error = stats.bootstrap((sample,), statistic, n_resamples=1000, method="percentile", rng=0).standard_error
    return float(statistic(sample)), float(error) * math.sqrt(len(sample) / (len(sample) - 1))


def _trimmed_mean(sample: np.ndarray, trim: float, axis: int = 0) -> np.ndarray:
    cut = int(trim * sample.shape[axis])
    return np.sort(sample, axis).take(range(cut, sample.shape[axis] - cut), axis).mean(axis)


def _around(centre: float, error: float, freedom: float) -> Interval:
    from scipy import stats

    reach = error * float(stats.t.ppf(0.975, freedom))
    return centre - reach, centre + reach
