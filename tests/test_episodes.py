"""An episode is its seed and its actions, and its numbers mean what they say."""

import zlib

import numpy as np
import pytest
import vizdoom
import wads
from helpers import SMALL, outcome, quietly

import doomq
from doomq.bundled import bundled_scenarios
from doomq.env.scenario import needs_of
from doomq.machine import allowed_cores
from doomq.store.checkpoint import read_arrays
from doomq.training.balance import Balance
from doomq.training.plan import CorePlan

MOVING = {"buttons": ["ATTACK", "MOVE_FORWARD", "MOVE_LEFT", "TURN_LEFT"], "crop": [0, 1], "weapon": True, "hud": True}


def pictures(env, seed, fires):
    """Runs about, so that the weapon sways; firing is what shows a sway left from before."""
    rng, seen = np.random.default_rng(seed), []
    env.reset(seed)
    while not env.over and len(seen) < 60:
        env.step((env.spec.choices.index((fires, 1, *rng.integers(2, size=2))),))
        seen.append(zlib.crc32(env.observer.pictures[-1].data))
    return seen, env.episode()


@pytest.mark.parametrize("scenario", [name for name in bundled_scenarios() if not needs_of(name)])
def test_an_episode_does_not_depend_on_the_one_before(start, scenario):
    env, _ = start(scenario, **MOVING)
    fresh = pictures(env, 1, fires=1)
    pictures(env, 0, fires=0)
    assert pictures(env, 1, fires=1) == fresh


def test_nor_does_a_spectre(start, tmp_path):
    things = [(wads.PLAYER_START, -150), (wads.SPECTRE, 50)]
    env, _ = start(wads.write_room(tmp_path, things=things), **MOVING)
    assert pictures(env, 1, fires=0) == pictures(env, 1, fires=0) == pictures(env, 1, fires=0)


def test_a_seed_scores_the_same_alone_and_among_others():
    among = doomq.evaluate("deadly_corridor", episodes=3)["episodes"]
    assert among[1:] == [doomq.evaluate("deadly_corridor", seed=seed, episodes=1)["episodes"][0] for seed in (1, 2)]


@pytest.mark.parametrize("settings", [{"dropout": 0.2, "noisy": True}, {"exploration": "boltzmann"}])
def test_a_run_does_not_depend_on_how_its_environments_are_shared_out(settings, monkeypatch):
    monkeypatch.setattr("doomq.machine.allowed_cores", lambda: (allowed_cores() * 2)[:2])

    def shared(*shares):
        monkeypatch.setattr("doomq.training.launch.share_cores", lambda _, cores, on_gpu: CorePlan(cores[:1], shares))
        return outcome(quietly("basic", settings=SMALL | {"players": 3} | settings, steps=300).run)

    assert shared(3) == shared(1, 2)


@pytest.mark.parametrize(
    "scenarios", [["deadly_corridor"], ["defend_the_line", "defend_the_center"], ["basic_audio"], ["cig"]]
)
def test_a_run_does_not_depend_on_when_its_environments_change_workers(scenarios, monkeypatch):
    monkeypatch.setattr("doomq.machine.allowed_cores", lambda: (allowed_cores() * 2)[:2])
    monkeypatch.setattr("doomq.training.launch.share_cores", lambda _, cores, on_gpu: CorePlan(cores[:1], [1, 2]))
    settings = SMALL | {"players": 3, "time_limit": 160, "test_episodes": 0, "eval_episodes": 1, "curriculum": []}

    def moved(*rounds):
        seen = []

        def shares(_, now, *seconds):
            seen.append(now)
            return now[::-1] if len(seen) in rounds else now

        monkeypatch.setattr(Balance, "shares", shares)
        return outcome(quietly(scenarios, settings=settings, steps=240).run), seen.count([2, 1])

    (still, never), (moving, rounds) = moved(), moved(2, 6, 7)
    assert (never, rounds) == (0, 7) and moving == still


def test_tics_count_up_to_a_levels_exit():
    for episode in doomq.evaluate("basic", episodes=8)["episodes"]:
        assert episode["return"] == 106 - 5 * episode["shots"] - episode["tics"]


def test_a_cfgs_decimal_rewards_are_those_of_plain_vizdoom(start, tmp_path):
    cfg = wads.write_room(tmp_path, "living_reward = -0.001\ndamage_taken_penalty = 0.1", script=wads.STING)
    env, _ = start(cfg)
    game = vizdoom.DoomGame()
    game.load_config(str(cfg))
    game.set_window_visible(False)
    game.init()
    while not env.over:
        env.step((0,)), game.make_action([0, 0, 0], 4)
    assert env.episode()["return"] == pytest.approx(game.get_total_reward(), abs=1e-12)
    game.close()


def test_a_huge_reward_is_not_taken_for_time(start, tmp_path):
    env, _ = start(
        wads.write_room(tmp_path, "death_penalty = 1e8", script=[wads.DELAY, 6, wads.SPECIAL, wads.HURT, 250, 1])
    )
    while not env.over:
        env.step((0,))
    assert env.episode()["return"] == -1e8 and 5 <= env.episode()["tics"] <= 7


def shots(env, pattern):
    env.reset(0)
    for firing in pattern:
        env.step((int(firing),))
    assert not env.over
    return env.episode()["shots"]


@pytest.mark.parametrize("chance", [0, 0.2, 0.6, 1])
def test_shots_are_the_same_with_endless_ammunition(start, tmp_path, chance):
    pattern, cfg = np.random.default_rng(0).random(70) < chance, wads.write_room(tmp_path, "episode_start_time = 10")
    settings = {"buttons": ["ATTACK"], "frame_skip": 3, "time_limit": 300}
    counted, _ = start(cfg, **settings)
    expected = shots(counted, pattern)
    assert expected == 50 - counted.engine.game.get_game_variable(vizdoom.GameVariable.AMMO2)
    assert shots(start("defend_the_line", **settings)[0], pattern) == expected
    endless = wads.write_room(tmp_path, "episode_start_time = 10\ngame_args = +sv_infiniteammo 1", name="endless")
    assert shots(start(endless, **settings)[0], pattern) == expected


@pytest.mark.parametrize("scenario", ["rocket_basic", "predict_position"])
def test_a_rocket_is_a_shot(start, scenario):
    assert shots(start(scenario, buttons=["ATTACK"])[0], [0, 0, 1, 0, 0, 0, 0]) == 1


@pytest.mark.parametrize(
    ("variable", "fixed_point", "total", "warning"),
    [
        ("USER1", [], 10, None),
        ("USER2", ["USER2"], 10, None),
        ("USER1", ["USER1"], 10 / 65536, "USER1 looks 65,536 times too small"),
        ("USER2", ["USER1"], 655_360, "USER2 looks 65,536 times too large"),
    ],
)
def test_a_wads_own_variables_are_whole_or_fixed_point(start, tmp_path, caplog, variable, fixed_point, total, warning):
    cfg = wads.write_room(tmp_path, "episode_timeout = 360", script=wads.COUNTERS)
    env, _ = start(cfg, shaping={variable: 1}, fixed_point=fixed_point, frame_skip=4)
    assert sum(env.step((0,)) for _ in range(90)) == total
    assert [message.partition(";")[0] for message in caplog.messages] == ([warning] if warning else [])


@pytest.mark.parametrize("discount", [0.99, 0.999])
def test_an_automatic_support_covers_the_values_beyond_a_timeout(tmp_path, discount):
    cfg = wads.write_room(tmp_path, "living_reward = 0.25\nepisode_timeout = 80")
    run = quietly(cfg, settings=SMALL | {"discount": discount, "hints": {}, "frame_skip": 4}, steps=100)
    assert read_arrays(run.run / "agent.safetensors")[1]["support"][-1] == pytest.approx(1.1 / (1 - discount), rel=1e-3)
