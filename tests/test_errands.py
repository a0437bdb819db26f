"""Advice on where to run and which weapon to hold, which training works out from the map."""

import numpy as np
import psutil
import pytest
from doomq.advice import aiming
from helpers import SMALL, advised, outcome, planned, quietly
from wads import PLAYER_START, write_corridor, write_room

import doomq
from doomq.spec import EITHER, FROM_ENEMIES, FROM_ERRANDS
from doomq.teacher.errands import NEEDS, better_weapon, wants
from doomq.teacher.floor import Floor

ROAMING = "MOVE_FORWARD MOVE_BACKWARD MOVE_LEFT MOVE_RIGHT TURN_LEFT_RIGHT_DELTA ATTACK"
PISTOL = dict.fromkeys(NEEDS, 0) | {"HEALTH": 100, "SELECTED_WEAPON": 2, "WEAPON2": 1, "AMMO2": 50}
CALM = dict.fromkeys([*FROM_ENEMIES, *FROM_ERRANDS], EITHER)


def labels_of(env):
    return dict(zip(env.spec.labels, env.labels(), strict=True))


@pytest.mark.parametrize("gap", [0, 96])
def test_a_way_goes_round_a_thin_wall_and_never_through_it(gap):
    box = [(0, 0, 640, 0), (640, 0, 640, 640), (640, 640, 0, 640), (0, 640, 0, 0)]
    floor = Floor(frozenset([*box, (320, 0, 320, 640 - gap)]))
    ways, (cell,) = floor.ways_from(300 + 100j), floor.cells(np.array([340 + 100j]))
    assert np.isfinite(ways.lengths[cell]) == bool(gap)
    if gap:
        way = floor.way_to(cell, ways)
        assert abs(way[-1] - (340 + 100j)) < 32 and way.imag.max() > 640 - gap and abs(np.diff(way)).max() < 46
        assert floor.outsets(np.array([cell]), ways, 160)[0] in way[2:6]


def test_nothing_is_fetched_from_behind_a_shut_door(start, tmp_path):
    env, _ = start(write_corridor(tmp_path, ROAMING), errands=True, search=0)
    floor = env._errands._floor
    near, beyond = floor.ways_from(0).lengths[floor.cells(np.array([150, 300]))]
    assert near < 300 and beyond == np.inf


def test_each_map_is_surveyed_once_and_no_step_carries_its_sectors(start):
    env, _ = start("cig", maps=["map01", "map02"], errands=True)
    engines, floors = len(psutil.Process().children()), []
    for seed in range(4):
        env.reset(seed)
        floors.append(env._errands._floor)
        assert env.state.objects and not env.state.sectors
    assert floors[0] is floors[2] is not floors[1] is floors[3]
    assert len(psutil.Process().children()) == engines


@pytest.mark.parametrize(
    ("change", "most", "slot"),
    [
        ({}, "PlasmaRifle", 0),
        ({"WEAPON6": 1, "AMMO6": 40}, "Cell", 6),
        ({"WEAPON6": 1, "AMMO6": 150, "SELECTED_WEAPON": 6}, "Armor", 0),
        ({"WEAPON6": 1, "AMMO6": 150, "SELECTED_WEAPON": 6, "HEALTH": 30}, "Health", 0),
        ({"WEAPON6": 1, "WEAPON3": 1, "AMMO3": 8, "WEAPON5": 1, "AMMO5": 4, "SELECTED_WEAPON": 5}, "Cell", 3),
    ],
)
def test_the_player_wants_what_it_lacks_and_its_best_gun_that_can_fire(change, most, slot):
    worth = wants(PISTOL | change)
    assert max(worth, key=worth.get) == most and better_weapon(PISTOL | change) == slot


@pytest.mark.parametrize(
    ("labels", "pressed"),
    [
        ({"ERRAND_BEARING": 2}, {"MOVE_FORWARD": 1}),
        ({"ERRAND_BEARING": 90}, {"MOVE_LEFT": 1, "TURN_LEFT_RIGHT_DELTA": -8}),
        ({"ERRAND_BEARING": -135, "ENEMY_BEARING": 0}, {"MOVE_BACKWARD": 1, "MOVE_RIGHT": 1}),
        ({"SHOULD_ADVANCE": 1, "BETTER_WEAPON": 6}, {"MOVE_FORWARD": 1, "SELECT_WEAPON6": 1}),
        ({"BETTER_WEAPON": 0}, {}),
    ],
)
def test_an_errand_moves_the_player_and_an_enemy_turns_it(labels, pressed):
    spec = planned("deathmatch").architecture.spec
    buttons = zip(spec.buttons, spec.press(advised(spec, aiming, CALM | labels)), strict=True)
    assert {name: value for name, value in buttons if value} == pressed | {"SPEED": 1}


def test_following_the_advice_fetches_a_plasma_gun_and_armour_from_rooms_out_of_sight(start):
    env, _ = start("deathmatch", time_limit=500)
    while not env.over:
        env.step(advised(env.spec, aiming, labels_of(env)))
    assert env._readings["SELECTED_WEAPON"] == 6 and env._readings["ARMOR"] > 0


def test_nobody_is_advised_to_fire_through_their_own_doll(start, tmp_path):
    demon, buttons = (3002, 150), f"available_buttons = {{ {ROAMING} }}"
    for name, doll, fire in ("clear", [], 1), ("blocked", [(PLAYER_START, 40)], 0):
        scenario = write_room(tmp_path, buttons, name, things=[*doll, (PLAYER_START, -150), demon])
        assert labels_of(start(scenario)[0])["SHOULD_FIRE"] == fire


def test_a_scenario_that_hides_its_map_gives_no_errands(start, tmp_path):
    env, _ = start(write_room(tmp_path, f"available_buttons = {{ {ROAMING} }}\ngame_args += +viz_nocheat 1"))
    assert labels_of(env)["ERRAND_BEARING"] == EITHER and labels_of(env)["BETTER_WEAPON"] == 0


def test_errands_never_reach_the_agent(start):
    (taught, _), (plain, _) = start("deathmatch"), start("deathmatch", aim_loss=0)
    for _ in range(30):
        action = advised(taught.spec, aiming, labels_of(taught))
        assert taught.step(action) == plain.step(action)
        assert np.array_equal(taught.observer.pictures, plain.observer.pictures)
        assert np.array_equal(taught.observer.inputs, plain.observer.inputs)


@pytest.mark.parametrize("losses", [[], ["enemy"]])
def test_once_the_advice_has_faded_only_the_labels_that_a_loss_needs_are_made(start, losses):
    env, _ = start("deathmatch", losses=losses)
    env.end_advice()
    env.reset(5)
    assert env.engine.game.is_labels_buffer_enabled() == bool(losses)
    assert labels_of(env)["ERRAND_BEARING"] == EITHER and labels_of(env).get("ENEMY1", 0) in (0, 1)


@pytest.mark.parametrize("stop", [50, 150])
def test_a_run_resumes_exactly_before_and_after_its_advice_fades(stop, caplog):
    settings = SMALL | {"time_limit": 300, "eval_episodes": 1, "test_episodes": 0, "aim_until": 0.5, "epochs": 4}
    options = {"settings": settings, "steps": 240}
    stopped = quietly("deathmatch", **options, callback=lambda row: row["steps"] > stop)
    assert outcome(doomq.resume(stopped, steps=240, report=False).run) == outcome(quietly("deathmatch", **options).run)
    assert "redrawn" not in caplog.text


def test_a_route_leaves_the_choice_of_weapon_to_the_advice():
    spec = planned("deathmatch").architecture.spec
    buttons = spec.press(advised(spec, aiming, CALM | {"ROUTE_BEARING": 0, "BETTER_WEAPON": 6}))
    assert buttons[spec.buttons.index("SELECT_WEAPON6")] == 1
