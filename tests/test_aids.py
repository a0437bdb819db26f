"""`unaided`, the list of a run's aids, and hints that answer to the scenario's own reward."""

import functools
import itertools
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import SMALL, as_flags, planned, quietly, run_doomq

import doomq
from doomq.bundled import bundled_scenarios
from doomq.env.hints import Evidence, Hints
from doomq.env.rewards import Scenario, Step
from doomq.env.scenario import needs_of
from doomq.recipe.loading import named_recipes
from doomq.store.folder import RunFolder


@pytest.mark.parametrize("scenario", [name for name in bundled_scenarios() if not needs_of(name)])
def test_no_aid_of_any_recipe_survives_unaided(scenario):
    for recipe in named_recipes():
        blueprint = planned(scenario, recipe, unaided=True)
        env, aided = blueprint.env, planned(scenario, recipe, sight=False).env
        assert list(env.terms) == [Scenario(1)] and not env.teacher and not env.needs(shaped=True, taught=True)
        assert blueprint.aids == [] and len(env.stages) == 1 and not blueprint.recipe.search
        assert (env.view.spec.picture, env.view.spec.inputs) == (aided.view.spec.picture, aided.view.spec.inputs)


def test_an_unaided_engine_draws_no_labels_and_pays_the_scenarios_own_reward(start):
    env, _ = start("deathmatch", taught=True, unaided=True, time_limit=400)
    rng = np.random.default_rng(0)
    paid = sum(
        env.step(tuple(rng.integers(env.spec.sizes).tolist()))
        for _ in itertools.takewhile(lambda _: not env.over, itertools.count())
    )
    assert paid == env.episode()["return"] and env.state.labels_buffer is None


@pytest.mark.parametrize(
    "aid", [{"teacher": "auto"}, {"shaping.HEALTH": 1}, {"losses": "enemy"}, {"search": 1}, {"reward": lambda step: 0}]
)
def test_unaided_and_an_aid_of_the_users_are_refused_together(aid):
    with pytest.raises(doomq.InputError, match="unaided turns every aid off"):
        planned("defend_the_line", unaided=True, **aid)


def test_a_run_says_its_aids_first_and_lists_only_those_that_it_used():
    small = as_flags({key: value for key, value in SMALL.items() if key != "search"})
    train = functools.partial(run_doomq, "train", "deadly_corridor", "--steps=100", "--no-report", "--json", *small)
    aided, unaided = train("--out=a", "--set=teacher=none"), train("--out=b", "--unaided")
    assert "with aids (a search if reward is rare, hints, sight)" in aided.stderr.splitlines()[0]
    assert '"aids": ["hints", "sight"]' in aided.stdout and doomq.table("a", "runs")[0]["aids"] == "hints, sight"
    assert ", unaided" in unaided.stderr.splitlines()[0] and '"aids": []' in unaided.stdout


def test_hints_are_in_units_of_the_rewards_scale_and_at_most_one():
    term = Hints({"HEALTH": [0.04, -0.01]}, 25, 1).begin(SimpleNamespace(hint_weights=[0.04, -0.01]))
    rewards = [term(Step(1, {"HEALTH": 100}, {"HEALTH": health}, False, scale=20)) for health in (110, 90, -100)]
    assert rewards == pytest.approx([9, -1, -19])


@pytest.mark.parametrize(("worth", "low", "high"), [(1, 1, 1), (0.05, 0.15, 0.5), (0, 0, 0.25), (-1, 0, 0)])
def test_a_hint_counts_as_far_as_what_follows_bears_it_out(worth, low, high):
    """Each point of damage is paid `worth`, five steps later, among other rewards."""
    hints, rng = Hints({"DAMAGECOUNT": [1, 0], "ARMOR": [0.5, 0]}, 10, 1), np.random.default_rng(0)
    evidence = Evidence(hints)
    for _ in range(200):
        term, damage = hints.begin(SimpleNamespace(hint_weights=hints.weights)), np.cumsum(rng.random(61) < 0.1)
        rewards = worth * np.pad(np.diff(damage), (5, 0))[:60] + rng.normal(0, 0.1, 60)
        for reward, before, after in zip(rewards, damage, damage[1:], strict=False):
            term(Step(reward, {"DAMAGECOUNT": before, "ARMOR": 0}, {"DAMAGECOUNT": after, "ARMOR": 0}, False, 1))
        evidence.add([term.moments(terminal=True)], scale=1)
    assert low <= evidence.weights[0] <= high and evidence.weights[2] == 0.5  # of armour nothing is known


def test_where_kills_cost_neither_the_teacher_nor_a_hint_pays_for_shooting(cfg):
    text = "doom_scenario_path = scenarios/defend_the_center.wad\nepisode_timeout = 300\nkill_reward = -3\n"
    scenario = cfg(text + "available_buttons = { TURN_LEFT TURN_RIGHT ATTACK }")
    run = quietly(scenario, settings=SMALL | {"ratio": "1:500", "epsilon_end": 1}, steps=2000)
    weights = doomq.store.checkpoint.load_checkpoint(RunFolder(run.run)).parts["aids0"]["hints/weights"]
    assert run.aids == ["hints", "sight"]
    assert weights[2 * list(RunFolder(run.run).recipe().hints).index("DAMAGECOUNT")] == 0
