"""Many buttons and analog ones, as groups of choices."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
import torch
import vizdoom
import wads
from helpers import SMALL, TOY, outcome, planned, quietly, toy_frame, toy_recipe, toy_values
from hypothesis import given
from hypothesis import strategies as st

import doomq
from doomq.build import build
from doomq.env.actions import action_groups, spare_buttons
from doomq.experience import Steps
from doomq.learning.learner import Learner
from doomq.learning.replay import Replay
from doomq.network.model import build_network

BUTTONS = list(vizdoom.Button.__members__)


@given(st.lists(st.sampled_from(BUTTONS), min_size=1, unique=True) | st.just(BUTTONS))
def test_any_buttons_make_groups_that_share_none_and_cost_their_sum(buttons):
    groups = action_groups(buttons, opposing=False, joint=0)
    pressed = [
        {name for choice in group for name, value in zip(buttons, choice, strict=True) if value} for group in groups
    ]
    assert sorted(itertools.chain(*pressed, spare_buttons(buttons))) == sorted(buttons)
    assert sum(map(len, groups)) <= 2 * len(buttons) + 7
    twins = planned("basic", buttons=buttons, joint_actions=0).architecture.spec.mirrored_choices()
    assert [twins[twin] for twin in twins] == list(range(len(twins)))


@pytest.mark.parametrize("joint", [0, 256])
def test_groups_that_are_left_alone_are_never_pressed(joint):
    groups = action_groups(["LOOK_UP", "ATTACK", "SELECT_WEAPON1"], False, joint, ["look", "weapon"])
    assert groups == (((0, 0, 0), (0, 1, 0)),)
    assert any("LOOK_UP_DOWN_DELTA" in note and "left_alone" in note for note in planned("deathmatch").notes)
    with pytest.raises(doomq.InputError, match="nearest: look"):
        planned("basic", left_alone="loook")


def test_the_settings_for_combat_follow_from_the_buttons_and_not_the_name(tmp_path):
    analog = wads.write_room(tmp_path, "available_buttons = { MOVE_FORWARD TURN_LEFT_RIGHT_DELTA ATTACK }")
    small = wads.write_room(tmp_path, name="deathmatch")
    assert [planned(scenario).tuned for scenario in (analog, "deathmatch", small)] == ["combat", "combat", "gallery"]
    assert planned(analog).architecture.spec.sizes == (2, 7, 2)


@pytest.mark.parametrize(
    ("buttons", "living_reward", "kind", "discount"),
    [
        ("MOVE_LEFT MOVE_RIGHT", 1, "dodging", 0.75),
        ("MOVE_LEFT MOVE_RIGHT", 0, "unarmed", 0.88),
        ("MOVE_FORWARD TURN_LEFT TURN_RIGHT", 1, "unarmed", 0.88),
        ("MOVE_LEFT MOVE_RIGHT ATTACK", 1, "gallery", 0.96),
    ],
)
def test_only_a_player_who_lives_by_dodging_gets_the_shortest_horizon(tmp_path, buttons, living_reward, kind, discount):
    blueprint = planned(
        wads.write_room(tmp_path, f"available_buttons = {{ {buttons} }}\nliving_reward = {living_reward}")
    )
    assert (blueprint.tuned, blueprint.recipe.discount) == (kind, discount)


@pytest.mark.parametrize("settings", [{}, {"dueling": True}, {"dueling": True, "head": "gaussian", "support": [-3, 5]}])
def test_a_bandit_whose_reward_is_a_sum_over_groups_learns_each_groups_best_choice(settings):
    blueprint = build(
        replace(TOY, buttons=("MOVE_LEFT", "MOVE_RIGHT", "ATTACK", "USE")), toy_recipe(joint_actions=0, **settings)
    )
    worth = [np.array([0, -1, 0.5]), np.array([0, 2]), np.array([0.5, 0])]
    actions = list(itertools.product(range(3), range(2), range(2))) * 5
    records, replay = np.zeros(len(actions), blueprint.replay.record), Replay(blueprint.replay)
    records["action"], records["acted"], records["terminal"] = actions, True, True
    records["reward"] = [sum(own[choice] for own, choice in zip(worth, action, strict=True)) for action in actions]
    replay.add(Steps(np.array([toy_frame(0)] * len(actions)), records), 0)
    learner, rng = (
        Learner(build_network(blueprint.architecture), blueprint.learner, torch.device("cpu")),
        np.random.default_rng(0),
    )
    for update in range(400):
        learner.update(replay.sample(rng), 1e-2 * (1 - update / 400), update)
    learned = np.split(toy_values(learner.network, [0])[0], [3, 5])
    assert [np.argsort(values).tolist() for values in learned] == [np.argsort(own).tolist() for own in worth]
    if "head" not in settings:
        assert np.concatenate([v - v[0] for v in learned]) == pytest.approx([0, -1, 0.5, 0, 2, 0, -0.5], abs=0.05)


def test_deathmatch_trains_resumes_exactly_and_plays_in_plain_vizdoom():
    options = {"settings": SMALL | {"time_limit": 160, "eval_episodes": 1}, "steps": 160}
    run = quietly("deathmatch", **options, report=True)
    stopped = quietly("deathmatch", **options, callback=lambda row: row["steps"] > 90)
    assert outcome(doomq.resume(stopped, steps=160, report=False).run) == outcome(run.run)
    assert (run.run / "episode.mp4").exists()

    agent, game = doomq.load(run), vizdoom.DoomGame()
    game.load_config(f"{vizdoom.scenarios_path}/deathmatch.cfg")
    game.set_window_visible(False)
    agent.configure(game)
    agent.epsilon = 1
    game.init()
    try:
        turns = set()
        for _ in range(60):
            angle, buttons = game.get_game_variable(vizdoom.GameVariable.ANGLE), agent.act(game.get_state())
            game.make_action(buttons, 1)
            turned = (angle - game.get_game_variable(vizdoom.GameVariable.ANGLE) + 180) % 360 - 180
            turns.add(
                (buttons[game.get_available_buttons().index(vizdoom.Button.TURN_LEFT_RIGHT_DELTA)], round(turned))
            )
        assert turns >= {(speed, speed) for speed in (-8, -3, -1, 0, 1, 3, 8)}
    finally:
        game.close()
