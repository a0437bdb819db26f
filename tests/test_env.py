"""Episodes on the real engine."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import CLEAN_CFG, SMALL, planned

from doomq.build import reward_terms
from doomq.env.rewards import Step, training_reward
from doomq.experience import env_states
from doomq.network.model import build_network, export
from doomq.recipe.loading import load_recipe
from doomq.workers.buffers import shared_file
from doomq.workers.collector import collect
from doomq.workers.messages import Assignment, Chunk, Guidance
from doomq.workers.workspace import Workspace


def idle(env):
    while not env.over:
        env.step((0,))
    return env.episode()


@pytest.mark.parametrize("skip", [1, 4, 7])
def test_an_idle_player_on_basic_times_out_with_minus_300_and_a_real_frame(start, skip):
    env, _ = start("basic", frame_skip=skip)
    assert idle(env) == {"seed": 5, "return": -300, "kills": 0, "tics": 300, "mean_health": 100, "shots": 0} | {
        "hits": 0, "frags": 0, "deaths": 0, "died": False, "exit": False, "bot_frags": 0, "won": False, "map": "MAP01",
    }  # fmt: skip
    assert not env.terminal and env.observer.pictures[-1].any()


def test_mean_health_counts_time_dead_as_zero(start):
    env, _ = start("health_gathering_supreme", "aitchison")
    episode = idle(env)
    assert env.terminal and episode["return"] == episode["tics"] - 100 == 284
    assert episode["mean_health"] == pytest.approx(8.5, abs=0.05)


def test_aitchisons_timeout_is_terminal_and_his_inputs_are_raw(start):
    env, _ = start("health_gathering_supreme", "aitchison", time_limit=20)
    env.step((0,)), env.step((1,))
    assert env.terminal and np.array(env.observer.inputs)[:, 1:].tolist() == [[1, 0], [1, 0], [11, 0], [21, 1]]


def reward_of(recipe, *step, **named):
    return training_reward(reward_terms(recipe), Step(*step, **named))


def test_the_papers_training_rewards():
    before, after = {"HEALTH": 50, "USER1": 0}, {"HEALTH": 70, "USER1": 100}
    assert reward_of(load_recipe("c51m", "basic"), 95, before, after, False) == 15
    assert reward_of(load_recipe("d4rqn", "basic"), 95, before, after, False) == 95
    assert reward_of(load_recipe("dqn", "health_gathering"), 4, before, after, False) == 24
    assert reward_of(load_recipe("dqn", "health_gathering"), 4, after, before, False) == 4
    assert reward_of(load_recipe("aitchison", None), -90, before, after, True) == 120


def test_a_cfgs_window_format_and_resolution_do_not_change_the_observation(start, cfg):
    looks = "window_visible = true\nscreen_format = GRAY8\nscreen_resolution = RES_800X600\nrender_hud = true"
    plain, fancy = (start(cfg(text))[0].observer.pictures[-1] for text in (CLEAN_CFG, CLEAN_CFG + looks))
    assert plain.any() and np.array_equal(plain, fancy)


def chunk(env, blueprint, steps, scale=0.0):
    states, config = env_states(1, blueprint.architecture.state_size), replace(blueprint.collector, chunk=steps)
    states["scale"], network = scale, build_network(blueprint.architecture)
    with shared_file() as file:
        workspace = Workspace([blueprint.env], blueprint.architecture, [env], file.fileno())
        layout = workspace.buffers(config).share(export(network))
        rollout = collect(
            workspace, layout, Assignment(0, np.array([steps]), states), Chunk(config, 0, 0, 1, [Guidance()])
        )
    stored, _ = workspace.buffers(config).steps(np.pad(rollout.counts, (0, config.players - 1)))
    return network, SimpleNamespace(
        steps=stored, episodes=[own.episode for own in rollout.ended], scale=rollout.states["scale"][0]
    )


@pytest.mark.parametrize("scale", [0.01, 100])
def test_the_scale_follows_the_scenarios_reward(start, cfg, scale):
    text = CLEAN_CFG.replace("-2", str(-2 * scale))
    _, rollout = chunk(*start(cfg(text), **SMALL, frame_skip=4, discount=0.9), steps=2)
    assert rollout.scale == pytest.approx(2 * scale * 4 / (1 - 0.9))
    assert chunk(*start(cfg(text), **SMALL), steps=2, scale=1e6)[1].scale == 1e6


def test_octaves_add_waves_of_each_variable_before_the_last_action(start):
    env, _ = start("health_gathering", variables=["HEALTH"], octaves=2)
    health = np.log1p(env.state.game_variables[0]) / 2
    waves = 3 * np.array([np.sin(2 * health), np.cos(2 * health), np.sin(4 * health), np.cos(4 * health)])
    assert env.observer.inputs[-1] == pytest.approx([health, *waves, 0, 0, 0, 0, 0, 0], abs=1e-6)
    env.step((1,))
    assert env.observer.inputs[-1][5:].tolist() == [0, 1, 0, 0, 0, 0]


def test_memory_advances_on_random_actions_and_clears_between_episodes(start):
    network, rollout = chunk(*start("health_gathering", **SMALL, time_limit=20, frame_skip=4), steps=12)
    frames, records = rollout.steps
    assert records["index"].tolist() == [*range(6), *range(6), 0, 1] and len(set(records["seed"])) == 3
    assert records["acted"].tolist() == [True] * 5 + [False] + [True] * 5 + [False, True, True]
    for t in range(1, len(records)):
        seen = (frames[:t, None, None], records["inputs"][:t, None].copy(), records["index"][:t, None] == 0)
        _, state = network(*map(torch.from_numpy, seen), torch.zeros(1, 16))
        assert records["state"][t] == pytest.approx(state[0].detach().numpy() * (records["index"][t] > 0), abs=1e-3)


def test_a_random_action_is_held_for_epsilon_hold_steps(start):
    _, rollout = chunk(*start("health_gathering", **SMALL, epsilon_hold=4), steps=24)
    holds = rollout.steps.records["action"].reshape(6, 4)
    assert (holds == holds[:, :1]).all() and len(set(holds[:, 0])) > 1


def test_an_episode_that_kills_its_engine_twice_is_dropped_and_no_sequence_spans_the_break(start, monkeypatch, caplog):
    env, blueprint = start("health_gathering", **SMALL)
    press, cursed = env._press, []

    def deadly_press(action):
        cursed.append(env.seed)
        if env.seed == cursed[0] and len(env.actions) == 3:
            env.engine.kill()
        return press(action)

    monkeypatch.setattr(env, "_press", deadly_press)
    _, rollout = chunk(env, blueprint, steps=6)
    records = rollout.steps.records
    assert records["index"].tolist() == [0, 1, 2, 3, 0, 1, 2] and records["acted"].tolist() == [1, 1, 1, 0, 1, 1, 1]
    assert not records["terminal"].any() and not rollout.episodes and "dropping it" in caplog.text


@pytest.mark.parametrize(("picture", "rows"), [("8x4", [29, 29, 74, 74]), ("8x3", [29, 74, 74]), ("8x1", [74])])
def test_each_band_of_a_crop_gets_its_share_of_the_rows(picture, rows):
    view = planned("basic", crop=[0, 0.5, 0.75], picture=picture, convolutions=[[1, 1, 1]]).env.view
    screen = np.repeat(np.uint8([29, 29, 74, 200]), 30)[:, None, None] * np.ones((1, 160, 3), np.uint8)
    assert view.shrunk(screen)[:, 0, 0].tolist() == rows
