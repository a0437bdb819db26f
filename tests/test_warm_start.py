"""Starting from an agent of another scenario."""

import pytest
from helpers import quietly

import doomq
from doomq.env.scenario import load_scenario
from doomq.store.agent_file import open_agent
from doomq.training.plan import plan_run


def warm(scenario, **settings):
    return plan_run(load_scenario(scenario), None, settings, open_agent("defend_the_center"))


def test_with_the_same_buttons_it_starts_as_its_source_plays_and_has_the_new_scenarios_reward():
    few = {"players": 2, "test_episodes": 0, "eval_episodes": 2}
    run = quietly("defend_the_line", init="defend_the_center", settings=few, steps=16)
    assert run.eval == doomq.evaluate("defend_the_center", scenario="defend_the_line", episodes=2)
    assert open_agent(run).recipe.learning_rate == 3e-3
    assert open_agent(run).recipe.hints and not open_agent(run).recipe.shaping_fall


@pytest.mark.parametrize(
    ("settings", "fresh"),
    [
        ({"octaves": 3}, ["dense", "memory", "advantage", "value"]),
        ({"variables": ["HEALTH", "AMMO2"]}, ["dense", "memory", "advantage", "value"]),
        ({"grey": True}, None),
    ],
)
def test_no_layer_is_kept_above_one_that_starts_afresh(settings, fresh):
    if fresh:
        assert warm("defend_the_line", **settings).start.fresh == fresh
    else:
        with pytest.raises(doomq.InputError, match="no layer"):
            warm("defend_the_line", **settings)
