"""The game that is played and scored is the one that was asked for."""

import zipfile

import numpy as np
import pytest
from helpers import CLEAN_CFG, planned
from wads import DEATHMATCH_START, HURT, PLAYER_START, SPECIAL, room, write_corridor, write_room

import doomq
from doomq.build import build
from doomq.bundled import engine_folder
from doomq.env.rewards import Change, Step
from doomq.env.scenario import load_scenario
from doomq.evaluation.evaluate import games_for
from doomq.store.agent_file import open_agent
from doomq.teacher import layout
from doomq.teacher.landmarks import landmarks_of
from doomq.training.plan import plan_run

COMBAT = "available_buttons = { MOVE_FORWARD MOVE_BACKWARD MOVE_LEFT MOVE_RIGHT TURN_LEFT_RIGHT_DELTA ATTACK }\n"
SINGLE = [(PLAYER_START, -150)]


def starts(count):
    return [(DEATHMATCH_START, -160 + 80 * n) for n in range(count)]


def bots(blueprint):
    return [stage.bots for stage in blueprint.env.stages]


def play(env, seed):
    rng, rewards = np.random.default_rng(seed), []
    env.reset(seed)
    while not env.over:
        rewards.append(env.step(tuple(rng.integers(env.spec.sizes).tolist())))
    return rewards


def zipped(folder, members, lines=""):
    with zipfile.ZipFile(folder / "maps.pk3", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    (folder / "zipped.cfg").write_text(f"doom_scenario_path = maps.pk3\nepisode_timeout = 40\n{COMBAT}{lines}")
    return folder / "zipped.cfg"


@pytest.mark.parametrize(
    ("things", "lines", "expected"),
    [
        (starts(4), "", [3, 3]),
        (starts(2) + starts(2), "", [1, 1]),
        (starts(1), "", [0]),
        (SINGLE + starts(3), "", [0]),
        (SINGLE + starts(3), "game_args += -deathmatch", [2, 2]),
        (SINGLE + starts(3), "game_args += +deathmatch 1", [2, 2]),
        (SINGLE + starts(3), "game_args += +deathmatch 0", [0]),
    ],
)
def test_a_deathmatch_has_as_many_bots_as_its_starts_allow(tmp_path, start, things, lines, expected):
    env, blueprint = start(write_room(tmp_path, COMBAT + lines, things=things))
    assert bots(blueprint) == expected == bots(build(blueprint.scenario, blueprint.recipe))  # as a resumed run has it
    assert blueprint.env.measure == ("frags" if expected[-1] else "return")
    assert any("no opponents" in note for note in blueprint.notes) == (len(things) == 1)
    assert play(env, 1) == play(env, 1) and env.episode()["tics"] == 40
    assert env.engine.game.get_server_state().player_count == 1 + expected[-1]


def test_vizdooms_arenas_have_opponents_on_every_map_unless_none_are_asked_for():
    assert bots(planned("cig", maps="map02")) == [10, 7] and bots(planned("multi")) == [1, 1]
    assert bots(planned("cig", curriculum=[{"until": 0.5, "maps": "map02"}])) == [7, 7]
    assert games_for(open_agent("cig"), settings={"maps": "map02"})[0].stages[-1].bots == 7
    alone = planned("cig", maps="map02", bots=0)
    assert (bots(alone), alone.env.measure) == ([0], "return") and "no opponents" in alone.notes[0]


def test_a_stored_run_keeps_the_players_that_it_had():
    alone = planned("multi", bots=0)
    assert alone.recipe.bots == 0 and bots(build(alone.scenario, alone.recipe)) == [0]
    assert planned("cig").recipe.bots == 0 and games_for(open_agent("cig"))[0].stages == [(("MAP01",), 0, 7)]


@pytest.mark.parametrize(
    "settings",
    [
        {"bots": 4},
        {"bots": 2, "maps": ["map01", "map02"]},
        {"curriculum": [{"until": 0.2}, {"until": 0.5, "bots": 4}]},
        {"bots": 1, "curriculum": [{"until": 0.5, "maps": "map02"}]},
        {"maps": ["map01", "map02"]},
    ],
)
def test_more_players_than_starts_are_refused_before_anything_is_written(tmp_path, settings):
    cfg = zipped(tmp_path, {"maps/map01.wad": room(things=starts(4)), "maps/map02.wad": room()})
    with pytest.raises(doomq.InputError, match="need a deathmatch start each"):
        doomq.train(cfg, settings=settings, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_an_evaluation_refuses_them_too():
    with pytest.raises(doomq.InputError, match=r"MAP02 of cig\.wad has 11"):
        doomq.evaluate("cig", settings={"maps": "map02", "bots": 11})


@pytest.mark.parametrize(("member", "inner"), [("maps/MAP01.wad", "OTHER"), ("arena.wad", "MAP01")])
def test_a_map_in_a_pk3_is_played_as_in_a_wad(tmp_path, start, member, inner):
    ours, _ = start(zipped(tmp_path, {member: room(things=starts(3), name=inner)}))
    plain, _ = start(write_room(tmp_path, COMBAT, things=starts(3)))
    assert play(ours, 1) == play(plain, 1) and ours.episode() == plain.episode()
    with pytest.raises(doomq.InputError, match="'map77' is in neither"):
        planned(tmp_path / "zipped.cfg", maps="map77")


def test_another_scenario_is_played_by_its_own_rules(tmp_path):
    lines = (engine_folder() / "scenarios/cig.cfg").read_text().replace("cig.wad", "room.wad").replace("25200", "350")
    cfg, agent = write_room(tmp_path, lines, things=starts(3)), open_agent("cig")
    vars(agent)["recipe"] = agent.recipe.model_copy(update={"skill": 1, "bots": 12, "maps": ["MAP02"]})
    (game,) = games_for(agent, cfg)
    assert (game.time_limit, game.stages) == (350, [(("MAP01",), 0, 2)])
    assert plan_run(load_scenario(cfg), None, {}, open_agent("cig")).env.time_limit == 350


def test_two_time_limits_are_refused():
    with pytest.raises(doomq.InputError, match="give one of them"):
        doomq.evaluate("basic", tics=50, settings={"time_limit": 90})


@pytest.mark.parametrize(
    ("lines", "settings", "note"),
    [
        ("automap_rotate = false", {"buffers": "automap"}, "automap_rotate will not be used"),
        ("automap_mode = whole", {"buffers": "automap"}, "automap_mode will not be used"),
        ("game_args += +sv_noautoaim 0 +sv_nocrouch 1", {"bots": 1}, ": sv_noautoaim will not be used"),
    ],
)
def test_a_line_that_is_overridden_is_reported(tmp_path, lines, settings, note):
    assert note in "".join(planned(write_room(tmp_path, lines, things=SINGLE + starts(2)), **settings).notes)


def test_a_routes_settings_are_reported_where_there_can_be_none():
    assert "route_reward has no effect" in planned("basic", route_reward=2).notes[0]


def test_a_level_that_nobody_named_is_reported(cfg):
    assert "plays MAP01 of freedoom2.wad" in planned(cfg("available_buttons = { TURN_LEFT MOVE_FORWARD USE }")).notes[0]
    assert "not a map of its own" not in "".join(planned("freedoom2").notes)


def test_an_old_path_to_freedoom_finds_the_engines(cfg):
    old = load_scenario(cfg(CLEAN_CFG + "doom_game_path = ../../bin/freedoom2.wad"))
    assert old.game_wad == engine_folder() / "freedoom2.wad"


def test_a_wad_in_place_of_a_cfg_is_answered_with_a_cfg_that_works(cfg):
    with pytest.raises(doomq.InputError, match="a scenario is a cfg") as refusal:
        load_scenario(cfg("").with_name("arena.wad"))
    assert planned(cfg(str(refusal.value).partition("\n")[2])).scenario.wad.name == "arena.wad"


def test_nothing_is_paid_for_health_below_zero(tmp_path, start):
    cfg = write_room(tmp_path, COMBAT, script=[56, 10, SPECIAL, HURT, 0, 1])
    assert play(start(cfg, hints={}, shaping_fall={"HEALTH": -0.01})[0], 1)[-1] == pytest.approx(-1, abs=0.02)
    assert Change("DAMAGE_TAKEN", -1, 0)(Step(0, {"DAMAGE_TAKEN": 0, "HEALTH": 40}, {"DAMAGE_TAKEN": 300}, True)) == -40
    assert Change("DAMAGECOUNT", 1, 0)(Step(0, {"DAMAGECOUNT": 5}, {"DAMAGECOUNT": 1_000_015}, False)) == 10


def test_an_episodes_first_automap_does_not_depend_on_the_one_before(start):
    env, _ = start("defend_the_center", buffers="automap")
    first = env.observer.pictures[-1]
    play(env, 2)
    env.reset(5)
    assert np.array_equal(env.observer.pictures[-1], first)


def test_a_map_that_the_engine_cannot_list_is_not_listed(tmp_path):
    sector = 'sector{texturefloor="FLAT5";textureceiling="FLAT5";}'
    small, large = (planned(write_room(tmp_path / str(n), more=sector * n)) for n in (2047, 2048))
    assert not small.notes and "over 2,048 sectors" in large.notes[0]
    assert len(layout.walls(small.env, "MAP01")) == 4 and layout.walls(large.env, "MAP01") == []


@pytest.mark.parametrize(("switch", "found"), [(166, 1), (0x3C22, 1), (0x6002, 1), (0x3C02, 0), (0x3402, 0)])
def test_booms_switches_and_locks_are_landmarks_if_they_last(tmp_path, switch, found):
    key, *switches = landmarks_of(planned(write_corridor(tmp_path, switch=switch, lock=0x38A6)).env, "MAP01")
    assert key.opens == [(200, -48, 200, 48)] and [list(own.sectors) for own in switches] == [[3]] * found


@pytest.mark.parametrize(("skill", "x"), [(1, -360), (3, -300), (5, -240)])
def test_a_key_is_where_the_skill_puts_it(tmp_path, skill, x):
    cfg = write_corridor(tmp_path, keys=[(-360, 1), (-300, 2), (-240, 4), (-100, 23)])
    assert [own.places for own in landmarks_of(planned(cfg, skill=skill).env, "MAP01") if own.key] == [[(x, 0, x, 0)]]
