"""The 95% intervals cover the truth about as often as they claim."""

import numpy as np
import pytest
from scipy import stats

from doomq.statistics import difference_interval, episodes_needed, interquartile_mean, interval, margin, paired_interval


def coverage(make, truth, trials=300):
    rng = np.random.default_rng(0)
    return np.mean([low <= truth <= high for low, high in (make(rng) for _ in range(trials))])


def test_over_episodes_even_when_scores_are_skewed_or_all_or_nothing():
    assert 0.92 < coverage(lambda rng: paired_interval(rng.exponential(2, 100) - rng.exponential(1, 100)), 1) < 0.98
    assert (
        0.92
        < coverage(lambda rng: paired_interval(1.0 * (rng.random(100) < 0.8) - (rng.random(100) < 0.6)), 0.2)
        < 0.98
    )


@pytest.mark.parametrize("seeds", [3, 5, 12])
def test_over_few_seeds(seeds):
    assert 0.92 < coverage(lambda rng: interval(rng.normal(7, 2, seeds), 0.25), 7) < 0.99
    assert 0.92 < coverage(lambda rng: difference_interval(rng.normal(7, 2, seeds), rng.normal(4, 1, seeds)), 3) < 0.995


def test_the_episodes_that_would_tell_do_so_four_times_in_five():
    needed = episodes_needed([1.25, -0.75] * 10)
    assert 0.72 < 1 - coverage(lambda rng: paired_interval(rng.normal(0.25, 1, needed)), 0) < 0.9


def test_the_interquartile_mean_is_scipys_and_one_seed_has_no_interval():
    scores = [-90, 1, 2, 3, 5, 8, 13, 21, 900]
    assert interquartile_mean(scores) == pytest.approx(stats.trim_mean(scores, 0.25)) and interval([3]) is None


@pytest.mark.parametrize("episodes", [4, 30])
def test_an_agent_against_random_play(episodes):
    def difference(rng):
        ours, theirs = rng.normal(7, 1, 100), rng.normal(4, 3, episodes)
        reach = margin((ours.std(), 100), (theirs.std(), episodes))
        return ours.mean() - theirs.mean() - reach, ours.mean() - theirs.mean() + reach

    assert 0.92 < coverage(difference, 3) < 0.98
