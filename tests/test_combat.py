"""Bots, maps, skill, further observations, and labels that teach without leaking."""

import numpy as np
import pytest
from helpers import SMALL, doomq_json, outcome, planned, quietly
from wads import DEATHMATCH_START, PLAYER_START, write_room

import doomq
from doomq.env import audio
from doomq.report.results import group_by_scenario, read_results
from doomq.store.agent_file import open_agent
from doomq.store.folder import RunFolder

needs_openal = pytest.mark.skipif(not audio.is_available(), reason="OpenAL is not installed")
BRIEF = SMALL | {"time_limit": 120, "eval_episodes": 2, "test_episodes": 0}


def play(env, seed, steps=10**6):
    rng, rewards = np.random.default_rng(seed), []
    env.reset(seed)
    while not env.over and len(rewards) < steps:
        rewards.append(env.step(tuple(rng.integers(env.spec.sizes).tolist())))
    return env.episode(), rewards


def test_a_match_repeats_from_its_seed_outlasts_deaths_and_opens_no_port(start):
    env, _ = start(
        "cig", death_reward=-1, bots=15, time_limit=1600, shaping={}, shaping_rise={"HEALTH": 1000}, shaping_fall={}
    )
    episode, rewards = play(env, 1)
    assert env.engine.game.get_server_state().player_count == 16
    assert not [socket for process in env.engine._processes() for socket in process.net_connections("inet")]
    assert episode["deaths"] > 0 and episode["died"] and episode["tics"] == 1600 and not env.terminal
    assert max(rewards) < 50_000 and rewards.count(-1) > 0  # a death is fined, and its new health is not paid for
    others = env.engine.game.get_server_state().players_frags[1:16]
    assert episode["bot_frags"] == pytest.approx(np.mean(others)) and episode["won"] == (episode["frags"] > max(others))
    play(env, 2, steps=20)
    assert play(env, 1) == (episode, rewards)


def test_a_curriculum_of_maps_and_bots_is_followed_and_resumes_exactly():
    stages = [{"until": 0.4, "maps": ["map02"], "bots": 2}]
    options = {"settings": BRIEF | {"curriculum": stages, "maps": "map01"}, "steps": 200}
    run = quietly("cig", **options)
    maps = [row["map"] for row in RunFolder(run.run).read_metrics() if row["kind"] == "episode"]
    assert maps == ["MAP02"] * 4 + ["MAP01"] * 2 and {episode["map"] for episode in run.eval["episodes"]} == {"MAP01"}
    stopped = quietly("cig", **options, callback=lambda row: row["steps"] > 90)
    assert outcome(doomq.resume(stopped, steps=200, report=False).run) == outcome(run.run)
    played = doomq_json("eval", run.run, "--episodes", 2, "--set", "maps=[map01, map02]", "--set", "bots=1")
    assert [episode["map"] for episode in played["episodes"]] == ["MAP01", "MAP02"]
    filmed = doomq_json(
        "watch", run.run, "--seed", 1, "--set", "maps=[map01, map02]", "--set", "bots=1", "--out", "a.gif"
    )
    assert filmed["episodes"] == played["episodes"][1:]


def test_any_game_with_bots_is_judged_by_its_frags(capsys):
    settings = BRIEF | {"test_episodes": 1, "epochs": 1}
    run = doomq.train("multi", settings=settings, steps=60, out="match").run
    assert "test at step 60: frags" in capsys.readouterr().err
    assert "frags" in (run / "report-files/summary.csv").read_text().splitlines()[1].split(",")
    assert doomq_json("compare", run, run, "--episodes", 2)["measure"] == "frags"
    assert open_agent(run, which="best").origin["measure"] == "frags"


def test_a_report_does_not_compare_frags_with_another_measure(tmp_path):
    things = [(PLAYER_START, -150), (DEATHMATCH_START, -100), (DEATHMATCH_START, 100)]
    room = write_room(tmp_path, things=things)
    results, _ = read_results([quietly(room, settings=BRIEF | {"bots": bots}, steps=40).run for bots in (0, 1)])
    sections = {name: [group.measure for group in groups] for name, groups in group_by_scenario(results).items()}
    assert sections == {"room": ["return"], "room with bots": ["frags"]}


def test_a_users_bots_are_not_replaced_by_the_recipes_curriculum():
    assert [[stage.bots for stage in planned("cig", **own).env.stages] for own in ({}, {"bots": 3})] == [[10, 7], [3]]


def test_skill_takes_effect_in_an_evaluation():
    easy, stock = (doomq.evaluate("deadly_corridor", episodes=3, epsilon=1, settings=s) for s in ({"skill": 1}, {}))
    assert easy["mean"]["tics"] > 2 * stock["mean"]["tics"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"maps": "map77"}, "maps: 'map77'"), ({"bots": 16}, "bots = 16"), ({"batch": 1}, "only maps, skill, bots")],
)
def test_a_game_that_cannot_be_played_is_refused(settings, message):
    with pytest.raises(doomq.InputError, match=message):
        doomq.evaluate("basic", settings=settings)


def test_episodes_tell_an_exit_from_a_death():
    won, lost = (
        doomq.evaluate("basic", episodes=3)["mean"],
        doomq.evaluate("defend_the_center", episodes=3, epsilon=1)["mean"],
    )
    assert (won["exit"], won["died"], won["hits"], lost["exit"], lost["died"], lost["deaths"]) == (1, 0, 1, 0, 1, 1)


def test_buffers_are_further_channels_beside_the_same_screen(start):
    plain, _ = start("basic", crop=[0, 1], picture="80x60")
    rich, _ = start("basic", crop=[0, 1], picture="80x60", buffers=["automap", "depth", "labels"])
    picture = rich.observer.pictures[-1]
    assert picture.shape == (60, 80, 8) and np.array_equal(picture[..., :3], plain.observer.pictures[-1])
    assert all(np.ptp(picture[..., channel]) > 0 for channel in range(3, 8))


@pytest.mark.parametrize("buffer", ["depth", "automap", "labels", pytest.param("audio", marks=needs_openal)])
def test_a_run_with_a_buffer_resumes_exactly(buffer, caplog):
    options = {"settings": BRIEF | {"buffers": buffer}, "steps": 160}
    stopped = quietly("basic_audio", **options, callback=lambda row: row["steps"] > 90)
    assert outcome(doomq.resume(stopped, steps=160, report=False).run) == outcome(quietly("basic_audio", **options).run)
    assert "redrawn" not in caplog.text


def test_without_openal_sound_is_refused_if_it_was_asked_for_and_otherwise_left_out_aloud(monkeypatch, caplog):
    monkeypatch.setattr(audio, "is_available", lambda: False)
    assert "sound, which the agent will not get" in planned("basic_audio").notes[0] and "OpenAL" in caplog.text
    with pytest.raises(doomq.InputError, match="OpenAL"):
        planned("basic", buffers="audio")


def test_the_enemy_label_follows_the_monster_and_never_reaches_the_agent(start):
    taught, blueprint = start("basic", losses=["enemy"])
    plain, _ = start("basic")
    assert taught.spec.inputs == plain.spec.inputs and not blueprint.recipe.parts
    columns = []
    for _ in range(12):
        taught.step((2,)), plain.step((2,))  # to the right
        assert np.array_equal(taught.observer.pictures, plain.observer.pictures)
        assert np.array_equal(taught.observer.inputs, plain.observer.inputs)
        columns += np.flatnonzero(taught.labels()).tolist()
    assert columns == sorted(columns, reverse=True) and len(set(columns)) > 1


def test_the_enemy_head_learns_and_needs_no_trust():
    run = quietly("basic", settings=SMALL | {"losses": "enemy", "ratio": "1:2", "learning_rate": 0.01}, steps=400)
    losses = [row["losses"]["Enemy"] for row in RunFolder(run.run).read_metrics() if "losses" in row]
    assert losses[-1] < losses[0] / 2 and doomq.evaluate(run, episodes=3) == run.eval
