"""The mathematics of targets, against slow and obvious loops."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from doomq.learning.support import ReturnRange
from doomq.learning.targets import gaussian_histogram, lambda_returns, multi_step, project

SUPPORT = torch.linspace(-5, 15, 21)
REWARDS = torch.tensor([1.0, 10, 100, 1000, 10000])[:, None]


def some_distribution(seed=0):
    return torch.randn(21, generator=torch.Generator().manual_seed(seed)).softmax(0)


def test_projection_without_reward_or_discount_is_the_identity():
    p = some_distribution()
    assert torch.allclose(project(p, torch.tensor(0.0), torch.tensor(1.0), SUPPORT), p)


@given(st.integers(-30, 30) | st.floats(-30, 30), st.sampled_from([0, 0.5, 0.99, 1]), st.integers(0, 99))
def test_projection_equals_the_loop_and_keeps_mass_and_mean(reward, discount, seed):
    p = some_distribution(seed)
    moved = [min(15, max(-5, reward + discount * z)) for z in SUPPORT.tolist()]
    expected = [
        sum(mass * max(0, 1 - abs(to - z)) for mass, to in zip(p.tolist(), moved, strict=True)) for z in range(-5, 16)
    ]
    projected = project(p, torch.tensor(float(reward)), torch.tensor(float(discount)), SUPPORT)
    assert projected.tolist() == pytest.approx(expected, abs=1e-5)
    assert projected.sum().item() == pytest.approx(1)
    assert (projected @ SUPPORT).item() == pytest.approx(np.dot(p.tolist(), moved), abs=1e-4)


def test_gaussian_histogram_has_the_values_mean_and_survives_outliers():
    histogram = gaussian_histogram(torch.tensor([3.3, 0.0, 1e9]), SUPPORT)
    assert histogram.sum(1).tolist() == pytest.approx([1, 1, 1])
    assert (histogram[:2] @ SUPPORT).tolist() == pytest.approx([3.3, 0], abs=1e-3)
    assert histogram[1, 5].item() == pytest.approx(math.erf(0.5 / 0.75 / math.sqrt(2)))
    assert histogram[2].argmax() == 20


def ending_at(end, died):
    discounts, continues = torch.full((5, 1), 0.5), torch.ones(5, 1, dtype=torch.bool)
    continues[end] = continues[-1] = False
    discounts[end] *= not died
    return discounts, continues


@pytest.mark.parametrize("died", [True, False])
@pytest.mark.parametrize("end", range(5))
@pytest.mark.parametrize("steps", [1, 3, 5])
def test_multi_step_returns_stop_at_the_episodes_end(steps, end, died):
    total, discount, last = multi_step(REWARDS, *ending_at(end, died), steps)
    for t in range(5):
        stop = min(t + steps - 1, end if t <= end else 4)
        assert total[t].item() == sum(0.5 ** (k - t) * 10**k for k in range(t, stop + 1))
        assert discount[t].item() == (0 if died and stop == end else 0.5 ** (stop - t + 1))
        assert last[t].item() == stop


@pytest.mark.parametrize("died", [True, False])
@pytest.mark.parametrize("end", range(5))
def test_lambda_returns_are_the_weighted_mean_of_multi_step_returns(end, died):
    values, expected = torch.tensor([3.0, 5, 7, 11, 13])[:, None], 0
    for steps in range(1, 6):
        total, discount, last = multi_step(REWARDS, *ending_at(end, died), steps)
        expected += 0.8 ** (steps - 1) * (0.2 if steps < 5 else 1) * (total + discount * values.gather(0, last))
    assert torch.allclose(lambda_returns(REWARDS, *ending_at(end, died), values, 0.8), expected)


@given(st.lists(st.tuples(st.integers(-9, 9), st.booleans()), min_size=1, max_size=40), st.sampled_from([0.01, 1, 100]))
def test_return_range_equals_the_loop_at_any_scale(steps, scale):
    beyond = sum(reward for reward, _ in steps) / sum(1 if died else 0.1 for _, died in steps)
    returns = [beyond]
    for reward, died in reversed(steps):
        returns.append(reward + 0.9 * returns[-1] * (not died))
    returns[0] = 0
    rewards, terminal = (np.array(column)[:, None] for column in zip(*steps, strict=True))
    seen = ReturnRange()
    seen.observe(rewards * scale, terminal, np.ones_like(terminal), 0.9)
    assert (seen.low / scale, seen.high / scale) == pytest.approx((min(returns), max(returns)), abs=1e-9)
