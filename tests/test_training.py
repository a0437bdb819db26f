"""Whole runs on the real engine, through the library."""

import json
import shutil

import av
import pytest
import torch
import vizdoom
from helpers import CLEAN_CFG, SMALL, outcome, quietly
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import doomq
from doomq.bundled import engine_folder
from doomq.evaluation.watch import Showing, watch
from doomq.learning.learner import Learner
from doomq.recipe.loading import named_recipes
from doomq.store.folder import RunFolder


def test_a_short_training_clearly_beats_random_play(tmp_path):
    # Random play scores about 400. Another CPU rounds its way to another run, so this needs a sure take-off.
    run = quietly("health_gathering", steps=15_000, settings={"eval_episodes": 8, "test_episodes": 0}, out=tmp_path)
    assert run.eval["mean"]["return"] > 800


def test_so_does_one_on_an_unknown_cfg(cfg):
    text = (engine_folder() / "scenarios/defend_the_center.cfg").read_text()
    file = cfg(text.replace("defend_the_center.wad", "scenarios/defend_the_center.wad"))
    run = quietly(file, steps=16_000, settings={"eval_episodes": 8, "test_episodes": 0})
    assert run.eval["mean"]["kills"] > 4  # random play makes 1.3


@pytest.mark.parametrize("name", [name for name in named_recipes() if name != "fast"])
def test_every_recipe_takes_real_steps_and_updates(name, tmp_path, caplog):
    settings = {"players": 1, "learning_starts": 20, "batch": 4, "replay": 500, "ratio": "1:4", "epochs": 2}
    settings |= {"test_episodes": 1, "eval_episodes": 1, "time_limit": 100}
    run = quietly(
        "basic" if not name.startswith("aitchison") else "health_gathering_supreme",
        recipe=name,
        settings=settings,
        steps=60,
        out=tmp_path,
    )
    folder = RunFolder(run.run)
    assert (run.steps, run.updates) == (60, 15 if folder.recipe().catch_up else 10)
    assert folder.read_metrics()[-2]["loss"] > 0 and folder.info()["scaled"] == bool(folder.recipe().full_steps)
    assert caplog.text.count("outgrow the support -5 to 15") == (name == "c51m")


def test_the_stored_recipe_and_seed_repeat_the_run_and_tests_do_not_change_it(small_run, tmp_path):
    again = quietly("basic", recipe=small_run.run / "recipe.toml", settings={"test_episodes": 0}, seed=3, out=tmp_path)
    weights, metrics, score = outcome(small_run.run)
    assert outcome(again.run) == (weights, [row for row in metrics if row["kind"] != "test"], score)
    seeds = [row["seed"] for row in metrics if row["kind"] == "episode"]
    assert len(set(seeds)) == len(seeds) > 3


def test_the_rate_decays_and_an_epochs_target_is_copied_at_its_end(monkeypatch):
    update, seen = Learner.update, []

    def watched(learner, batch, rate, seed):
        seen.append((rate, torch.allclose(learner.target.dense.weight, learner.network.dense.weight, atol=1e-7)))
        return update(learner, batch, rate, seed)

    monkeypatch.setattr(Learner, "update", watched)
    settings = {"target": "epoch", "learning_starts": 0, "learning_rate": 0.01, "learning_rate_decay": 0.5}
    quietly("basic", settings=SMALL | settings, steps=128)
    rates, copied = zip(*seen, strict=True)
    assert rates == pytest.approx([0.01] * 4 + [0.00755, 0.0051, 0.00265, 0.0002])
    assert copied == (True, False, False, False) * 2


def test_a_run_is_never_overwritten(small_run):
    before = outcome(small_run.run)
    with pytest.raises(doomq.InputError, match="already holds a run"):
        quietly("basic", out=small_run.run)
    assert outcome(small_run.run) == before


def test_tensorboard_reads_the_events(small_run):
    events = EventAccumulator(str(small_run.run)).Reload()
    assert [event.step for event in events.Scalars("test/return")] == [300, 600]


def test_tensorboard_gets_every_episode_of_a_round():
    run = quietly("health_gathering", settings=SMALL | {"time_limit": 16}, steps=64)
    steps = [event.step for event in EventAccumulator(str(run.run)).Reload().Scalars("episode/return")]
    assert len(set(steps)) == 32


def test_a_loaded_agent_plays_a_stock_game_as_eval_does(small_run):
    agent, game = doomq.load(small_run), vizdoom.DoomGame()
    game.load_config(f"{vizdoom.scenarios_path}/basic.cfg")
    game.set_window_visible(False)
    agent.configure(game)
    game.init()
    try:
        for episode in small_run.eval["episodes"]:
            game.set_seed(episode["seed"])
            game.new_episode()
            agent.reset(episode["seed"])
            while not game.is_episode_finished():
                game.make_action(agent.act(game.get_state()), agent.frame_skip)
            assert game.get_total_reward() == episode["return"]
    finally:
        game.close()


def test_the_video_shows_every_tic_of_the_episode_that_eval_scores(small_run, tmp_path):
    result = watch(small_run.run, 2, Showing(tmp_path / "a b.mp4"))
    assert result["episodes"] == small_run.eval["episodes"][2:]
    with av.open(result["video"]) as video:
        stream = video.streams.video[0]
        assert (stream.height, stream.frames, stream.average_rate) == (480, result["mean"]["tics"], 35)


def test_a_run_on_a_users_cfg_evaluates_after_moving_and_warns_of_another_wad(cfg, tmp_path, caplog):
    file = cfg("\ufeff" + CLEAN_CFG)
    run = quietly(file, settings=SMALL, minutes=0.005, out=tmp_path / "here")
    assert RunFolder(run.run).recipe().steps == run.steps
    shutil.rmtree(file.parent)
    moved = run.run.rename(tmp_path / "là bas")
    assert doomq.evaluate(moved, episodes=3) == run.eval and not caplog.text.count("wads")
    with (moved / "scenario/scenario.wad").open("ab") as wad:
        wad.write(b"\0")
    doomq.load(moved)
    assert "not those that it was trained on" in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"episodes": 0}, "episodes"),
        ({"seed": -1}, "seed"),
        ({"tics": 0}, "tics"),
        ({"epsilon": 2}, "epsilon"),
        ({"dropout": True}, "without dropout"),
        ({"scenario": "health_gathering"}, "presses MOVE_LEFT"),
    ],
)
def test_an_impossible_evaluation_is_refused(small_run, options, message):
    with pytest.raises(doomq.InputError, match=message):
        doomq.evaluate(small_run, **options)


def test_a_newer_format_is_refused_by_name(small_run, tmp_path):
    (tmp_path / "run.json").write_text(json.dumps(RunFolder(small_run.run).info() | {"format": 99}))
    for open_it in (doomq.load, doomq.resume):
        with pytest.raises(doomq.InputError, match="format 99"):
            open_it(tmp_path)
