"""Recordings are drawn again for any pupil, refused by name when they cannot be, and cloned."""

import pickle
import shutil

import numpy as np
import pytest
from helpers import SMALL, planned
from wads import write_room

import doomq
from doomq.evaluation.evaluate import games_for
from doomq.evaluation.play import EvaluationOptions, play_episodes, summarise
from doomq.recordings.files import read_recordings
from doomq.recordings.imitation import imitate
from doomq.recordings.redraw import nearest_actions, redraw
from doomq.store.agent_file import open_agent
from doomq.workers.pool import Pool


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recorded")
    doomq.evaluate("basic", episodes=16, seed=100, record=folder)
    return folder


def redrawn(recordings, env, architecture):
    with Pool(env, architecture, [0]) as pool:
        return [episode for _, episode in pool.map(redraw, [(recording,) for recording in recordings])]


@pytest.mark.parametrize("name", ["defend_the_center", "cig"])
def test_an_agents_own_view_is_drawn_again_exactly(name, tmp_path):
    doomq.evaluate(name, episodes=2, tics=101, record=tmp_path)
    agent = open_agent(name)
    recordings = pickle.loads(pickle.dumps(read_recordings(tmp_path, env := games_for(agent)[0])))
    assert len({recording.digest for recording in recordings}) == 2 and len(recordings[0].presses) == 101
    for recording, episode in zip(recordings, redrawn(recordings, env, agent.architecture), strict=True):
        kept = np.load(recording.file)
        np.testing.assert_equal(tuple(episode), (kept["pictures"][:-1], kept["inputs"][:-1], kept["actions"]))


def test_a_pupil_with_another_picture_and_frame_skip_learns_to_play_from_them(recorded):
    pupil = planned("basic", picture="80x8", frame_skip=3, frame_stack=2, grey=True, dense=32, memory=8)
    recordings = read_recordings(recorded, pupil.env)
    episodes = redrawn(recordings, pupil.env, pupil.architecture)
    assert episodes[0].pictures.shape == (-(-len(recordings[0].presses) // 3), 8, 80, 1)
    with Pool(pupil.env, pupil.architecture, [0]) as pool:
        clone = imitate(pupil.architecture, episodes, seed=0, updates=150)
        assert summarise(play_episodes(pool, clone, range(10), EvaluationOptions(0)))["mean"]["return"] > 0


@pytest.mark.parametrize("recipe", ["fast", "dqn", "c51m", "arnold"])
def test_cloning_repeats(recipe, recorded):
    pupil = planned("basic", recipe, **SMALL)
    episodes = redrawn(read_recordings(recorded, pupil.env)[:1], pupil.env, pupil.architecture)
    first, again, other = (imitate(pupil.architecture, episodes, seed, updates=3) for seed in (1, 1, 2))
    np.testing.assert_equal(first, again)
    assert not np.array_equal(first["advantage.weight"], other["advantage.weight"])


@pytest.mark.parametrize(
    ("scenario", "presses", "expected"),
    [
        ("basic", [{}, {"ATTACK": 1}, {}, {}], {"ATTACK": 1}),
        ("basic", [{"MOVE_LEFT": 1}] * 3 + [{"MOVE_RIGHT": 1}], {"MOVE_LEFT": 1}),
        ("basic", [{"MOVE_LEFT": 1}, {}, {}, {}], {}),
        ("defend_the_center", [{"TURN_LEFT_RIGHT_DELTA": -4}] * 4, {"TURN_LEFT": 1}),
        ("cig", [{"TURN_RIGHT": 1, "MOVE_FORWARD": 1}] * 4, {"TURN_LEFT_RIGHT_DELTA": 3, "MOVE_FORWARD": 1}),
        ("cig", [{"TURN_LEFT_RIGHT_DELTA": -30}, {}, {}, {}], {"TURN_LEFT_RIGHT_DELTA": -8}),
    ],
)
def test_presses_become_the_nearest_choices(scenario, presses, expected):
    spec, names = planned(scenario).env.view.spec, sorted({name for tic in presses for name in tic})
    (action,) = nearest_actions(spec, names, np.array([[tic.get(name, 0) for name in names] for tic in presses]), 4)
    assert {name: value for name, value in zip(spec.buttons, spec.press(action), strict=True) if value} == expected


def rewrite(file, **arrays):
    kept = {name: array for name, array in (dict(np.load(file)) | arrays).items() if array is not None}
    np.savez(file, **kept)


def flip_a_byte(file):
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content)


@pytest.mark.parametrize(
    "damage",
    [
        flip_a_byte,
        lambda file: file.write_bytes(file.read_bytes()[:900]),
        lambda file: file.write_bytes(b""),
        lambda file: rewrite(file, presses=None),
        lambda file: rewrite(file, presses=np.zeros((5, 2))),
        lambda file: rewrite(file, presses=np.full((5, 3), np.nan)),
        lambda file: rewrite(file, button_names=["A", "B", "C"]),
        lambda file: rewrite(file, game="[]"),
        lambda file: rewrite(file, game=str(np.load(file)["game"]).replace('"map": "', '"map": "+exec ')),
    ],
)
def test_a_damaged_recording_is_refused_by_name(damage, recorded, tmp_path):
    shutil.copytree(recorded, tmp_path / "ana")
    damage(tmp_path / "ana/episode-000103.npz")
    with pytest.raises(doomq.InputError, match=r"ana/episode-000103\.npz is damaged"):
        read_recordings(tmp_path, planned("basic").env)


def test_no_recordings_and_those_of_another_scenario_are_refused(recorded, tmp_path):
    for folder, why in [
        (tmp_path, "holds no"),
        (tmp_path / "absent", "not a folder"),
        (recorded, "recording of basic"),
    ]:
        with pytest.raises(doomq.InputError, match=why):
            read_recordings(folder, planned("my_way_home").env)


def test_a_recording_outlives_new_rewards_and_a_new_name_but_not_a_new_map(tmp_path):
    doomq.evaluate("defend_the_center", scenario=write_room(tmp_path), episodes=1, record="kept")
    assert read_recordings("kept", planned(write_room(tmp_path, "living_reward = 1", name="renamed")).env)
    with pytest.raises(doomq.InputError, match="another room, with a different wad"):
        read_recordings("kept", planned(write_room(tmp_path, things=[(1, 50)])).env)


def test_a_replay_that_goes_astray_teaches_nothing(recorded):
    pupil = planned("basic")
    recording = read_recordings(recorded, pupil.env)[0]
    with pytest.raises(doomq.RunError, match=r"episode-000100\.npz no longer plays"):
        redrawn([recording._replace(presses=0 * recording.presses)], pupil.env, pupil.architecture)
