"""A long run lowers its rate and lengthens its horizon."""

import pytest
from helpers import outcome, planned, quietly

import doomq
from doomq.learning.learner import Learner
from doomq.recipe import schedule
from doomq.store.agent_file import open_agent

SHORT = {"anneal_from": 40, "learning_starts": 32, "players": 2, "test_episodes": 0, "eval_episodes": 1}


def test_four_times_the_steps_halve_the_rate_and_double_the_horizon():
    recipe = planned("basic", steps=10**6, anneal_from=1000, learning_rate=0.1, discount=0.9).recipe
    moments = 0, 1000, 4000, 16_000, 300_000
    assert [schedule.learning_rate(recipe, at) for at in moments] == pytest.approx([0.1, 0.1, 0.05, 0.025, 0.025])
    assert [schedule.discount(recipe, at) for at in moments] == pytest.approx([0.9, 0.9, 0.95, 0.975, 0.975])


def test_the_horizon_stays_while_the_rate_decays():
    recipe = planned("basic", steps=8000, anneal_from=1000, learning_rate_decay=0.5, discount=0.9).recipe
    assert schedule.discount(recipe, 4000) == schedule.discount(recipe, 8000) == pytest.approx(0.95)


def test_a_users_discount_holds_for_the_whole_run():
    usual, own = (planned("take_cover", steps=10**6, **settings).recipe for settings in ({}, {"discount": 0.8}))
    assert schedule.discount(usual, usual.steps) > usual.discount and schedule.discount(own, own.steps) == 0.8


def test_a_run_anneals_and_resumes_exactly_and_a_warm_start_keeps_the_last_horizon(monkeypatch):
    discounts, real = [], Learner.set_discount
    monkeypatch.setattr(Learner, "set_discount", lambda self, value: (discounts.append(value), real(self, value)))
    whole = quietly("basic", settings=SHORT, steps=400)
    assert discounts[0] < discounts[-1] == pytest.approx(0.985)
    stopped = quietly("basic", settings=SHORT, steps=400, callback=lambda row: row["steps"] >= 100)
    assert stopped.steps < 400 and outcome(doomq.resume(stopped, steps=400, report=False).run) == outcome(whole.run)
    warm = open_agent(quietly("basic", init=whole, steps=8)).recipe
    assert schedule.discount(warm, 0) == schedule.discount(warm, 10**6) == pytest.approx(0.985)
