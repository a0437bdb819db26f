"""Callbacks, warm starts and the Gymnasium environment."""

from pathlib import Path

import gymnasium
import numpy as np
import psutil
import pytest
from gymnasium.utils.env_checker import check_env
from helpers import CLEAN_CFG, SMALL, outcome, quietly, wait_until

import doomq
from doomq.store.agent_file import open_agent
from doomq.store.folder import RunFolder

FEW = {"players": 2, "test_episodes": 0, "eval_episodes": 4}


def test_a_callback_gets_every_row_and_stops_a_run_that_can_go_on(small_run):
    rows = []
    run = quietly(
        "basic", settings=SMALL, steps=600, seed=3, callback=lambda row: rows.append(row) or row["kind"] == "test"
    )
    folder = RunFolder(run.run)
    assert (run.steps, folder.info()["status"], len(run.eval["episodes"])) == (300, "finished", 3)
    assert rows == folder.read_metrics() and doomq.resume(run, report=False) == run
    assert outcome(doomq.resume(run, steps=600, report=False).run) == outcome(small_run.run)


@pytest.mark.parametrize("name", ["basic", "defend_the_center"])
def test_before_its_first_update_a_warm_start_scores_exactly_as_its_source(name):
    run = quietly(name, init=name, settings=FEW, steps=400)
    assert run.updates == 0 and run.eval == doomq.evaluate(name, episodes=4)


def test_a_warm_start_keeps_its_whitening_and_support_and_does_not_collapse():
    run = quietly("defend_the_center", init="defend_the_center", settings=FEW, steps=1500)
    before, after = open_agent("defend_the_center").weights, open_agent(run).weights
    kept = {name for name in before if np.array_equal(before[name], after[name])}
    assert kept == {"support", *(f"encoder.whitening.{own}" for own in ("pixel_mean", "pixel_basis", "feature_scale"))}
    assert run.eval["mean"]["kills"] > 22


def test_on_another_scenario_it_takes_the_layers_that_fit_and_says_which(cfg, caplog):
    run = quietly(cfg(CLEAN_CFG), init="defend_the_center", settings=FEW, steps=16)
    source, weights = open_agent("defend_the_center").weights, open_agent(run).weights
    assert np.array_equal(weights["encoder.convolutions.1.weight"], source["encoder.convolutions.1.weight"])
    assert "encoder.convolutions.0, encoder.convolutions.1 fit; dense, memory, advantage, value start" in caplog.text


def test_a_warm_start_that_was_killed_before_its_first_checkpoint_starts_warm_again(small_run, monkeypatch):
    options = {"init": small_run, "steps": 96}
    with monkeypatch.context() as crash, pytest.raises(ZeroDivisionError):
        crash.setattr("doomq.training.loop.Trainer.play_round", lambda _: 1 / 0)
        quietly("basic", out="run", **options)
    assert outcome(doomq.resume("run", report=False).run) == outcome(quietly("basic", **options).run)


@pytest.mark.parametrize(
    ("options", "message"), [({"recipe": "dqn"}, "no layer"), ({"settings": {"mirror": True}}, "pairs")]
)
def test_a_warm_start_that_cannot_work_is_refused(options, message):
    with pytest.raises(doomq.InputError, match=message):
        quietly("basic", init="basic", **options)


@pytest.mark.parametrize(
    ("scenario", "recipe"),
    [("defend_the_center", "fast"), ("take_cover", "fast"), ("basic", "dqn"), ("basic", "aitchison")],
)
def test_the_environment_passes_gymnasiums_check_and_leaves_nothing(scenario, recipe):
    before = set(psutil.Process().children(recursive=True))
    with doomq.make_env(scenario, recipe=recipe) as env:
        assert isinstance(env, gymnasium.Env)
        check_env(env, skip_render_check=True)
    wait_until(lambda: set(psutil.Process().children(recursive=True)) <= before)
    assert not list(Path().iterdir())


def test_the_environment_is_the_recipes_even_when_its_worker_dies(start):
    settings = {"time_limit": 30, "shaping.ANGLE": 0.5, "picture": "40x36"}
    ours, _ = start("defend_the_center", **settings)
    with doomq.make_env("defend_the_center", settings=settings) as env:
        env.reset(seed=5)
        for step in range(10):
            if step == 4:
                env._worker._process.kill()
            observation, reward, terminated, truncated, info = env.step(np.int64(3))
            assert reward == ours.step((3,)) and (terminated, truncated) == (False, step == 9)
            assert np.array_equal(observation["picture"], ours.observer.pictures[-1].transpose(2, 0, 1))
        assert info == {"score": ours.episode()}
        with pytest.raises(doomq.InputError, match="call reset"):
            env.step(0)
