"""A long run lowers its rate and its weight decay, and lengthens its horizon."""

import pytest
from helpers import outcome, planned, quietly

import doomq
from doomq.learning.learner import Learner
from doomq.recipe import schedule
from doomq.store.agent_file import open_agent

SHORT = {"anneal_from": 40, "learning_starts": 32, "players": 2, "test_episodes": 0, "eval_episodes": 1}


def test_four_times_the_steps_halve_the_rate_and_double_the_horizon():
    recipe = planned("basic", steps=10**6, anneal_from=1000, learning_rate=0.3, discount=0.7).recipe
    moments = 0, 1000, 4000, 16_000, 300_000
    assert [schedule.learning_rate(recipe, at) for at in moments] == pytest.approx([0.3, 0.3, 0.15, 0.1, 0.1])
    assert [schedule.discount(recipe, at) for at in moments] == pytest.approx([0.7, 0.7, 0.85, 0.9, 0.9])
    assert [schedule.weight_decay(recipe, at) for at in moments] == pytest.approx([1, 1, 1 / 4, 1 / 9, 1 / 9])


def test_a_teacher_is_reviewed_at_each_doubling_in_a_runs_first_half():
    recipe = planned("basic", steps=10_000, anneal_from=1000).recipe
    due = [at for at in range(1, 10_001) if schedule.reviews(recipe, at) > schedule.reviews(recipe, at - 1)]
    assert due == [1000, 2000, 4000] and not schedule.reviews(planned("basic", anneal_from=0).recipe, 10_000)


def test_the_horizon_stays_while_the_rate_decays():
    recipe = planned("basic", steps=8000, anneal_from=1000, learning_rate_decay=0.5, discount=0.9).recipe
    assert schedule.discount(recipe, 4000) == schedule.discount(recipe, 8000) == pytest.approx(0.95)


def test_a_users_discount_holds_for_the_whole_run():
    usual, own = (planned("take_cover", steps=10**6, **settings).recipe for settings in ({}, {"discount": 0.8}))
    assert schedule.discount(usual, usual.steps) > usual.discount and schedule.discount(own, own.steps) == 0.8


def test_a_run_anneals_and_resumes_exactly_and_a_warm_start_keeps_the_last_horizon(monkeypatch):
    told, real = [], Learner.anneal
    monkeypatch.setattr(Learner, "anneal", lambda self, *values: (told.append(values), real(self, *values)))
    whole = quietly("basic", settings=SHORT, steps=400)
    assert told[0] < told[-1] == pytest.approx((0.985, 1 / 9))
    stopped = quietly("basic", settings=SHORT, steps=400, callback=lambda row: row["steps"] >= 100)
    assert stopped.steps < 400 and outcome(doomq.resume(stopped, steps=400, report=False).run) == outcome(whole.run)
    warm = open_agent(quietly("basic", init=whole, steps=8)).recipe
    assert schedule.discount(warm, 0) == schedule.discount(warm, 10**6) == pytest.approx(0.985)
    assert warm.weight_decay == pytest.approx(1 / 9)
