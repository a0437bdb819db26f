"""Advice on where to run and which weapon to hold, which training works out from the map."""

import numpy as np
import psutil
import pytest
from helpers import advised, planned, pressed_by
from wads import PLAYER_START, write_corridor, write_room

from doomq.teacher import layout
from doomq.teacher.effects import effects_of
from doomq.teacher.errands import NEEDS, arming, better_weapon, running, wants
from doomq.teacher.floor import Floor

ROAMING = "MOVE_FORWARD MOVE_BACKWARD MOVE_LEFT MOVE_RIGHT TURN_LEFT_RIGHT_DELTA ATTACK"
PISTOL = dict.fromkeys(NEEDS, 0) | {"HEALTH": 100, "SELECTED_WEAPON": 2, "WEAPON2": 1, "AMMO2": 50}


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
    floor = layout.floor(env.config, env.level)
    near, beyond = floor.ways_from(0).lengths[floor.cells(np.array([150, 300]))]
    assert near < 300 and beyond == np.inf


def test_each_map_is_surveyed_once_and_no_step_carries_its_sectors(start):
    env, _ = start("cig", maps=["map01", "map02"], errands=True, taught=True)
    engines, floors = len(psutil.Process().children()), []
    for seed in range(4):
        env.reset(seed, taught=True)
        floors.append(layout.floor(env.config, env.level))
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
    ("way", "may_turn", "slot", "pressed"),
    [
        (2, True, 0, {"MOVE_FORWARD": 1}),
        (90, True, 0, {"MOVE_LEFT": 1, "TURN_LEFT_RIGHT_DELTA": -8}),
        (-135, False, 0, {"MOVE_BACKWARD": 1, "MOVE_RIGHT": 1}),
        (0, False, 6, {"MOVE_FORWARD": 1, "SELECT_WEAPON6": 1}),
    ],
)
def test_an_errand_moves_the_player_and_turns_it_unless_an_enemy_does(way, may_turn, slot, pressed):
    spec = planned("deathmatch").architecture.spec
    costs = running(effects := effects_of(spec, 4), way, may_turn) + arming(effects, slot)
    assert pressed_by(spec, advised(spec, costs)) == pressed | {"SPEED": 1}


def test_following_the_advice_fetches_a_plasma_gun_and_armour_from_rooms_out_of_sight(start):
    env, _ = start("deathmatch", taught=True, time_limit=500)
    while not env.over:
        env.step(advised(env.spec, env.advice))
    assert env._readings["SELECTED_WEAPON"] == 6 and env._readings["ARMOR"] > 0


def test_nobody_is_advised_to_fire_through_their_own_doll(start, tmp_path):
    demon, buttons = (3002, 150), f"available_buttons = {{ {ROAMING} }}"
    for name, doll, fire in ("clear", [], True), ("blocked", [(PLAYER_START, 40)], False):
        env, _ = start(write_room(tmp_path, buttons, name, things=[*doll, (PLAYER_START, -150), demon]), taught=True)
        firing, holding = env.advice[env.spec.firing].min(), env.advice[env.spec.slices[-1]][0]
        assert firing != holding and (firing < holding) == fire


def test_a_scenario_that_hides_its_labels_has_no_teacher_and_says_so(tmp_path):
    cfg = write_room(tmp_path, f"available_buttons = {{ {ROAMING} }}\ngame_args += +viz_nocheat 1")
    blueprint = planned(cfg, teacher="auto", search=0)
    assert "teacher" not in blueprint.aids and "an engine that shows labels" in blueprint.notes[-1]


def test_a_teacher_changes_nothing_that_the_agent_sees_or_is_paid(start):
    (taught, _), (plain, _) = start("deathmatch", taught=True), start("deathmatch")
    for _ in range(30):
        action = advised(taught.spec, taught.advice)
        assert taught.step(action) == plain.step(action)
        assert np.array_equal(taught.observer.pictures, plain.observer.pictures)
        assert np.array_equal(taught.observer.inputs, plain.observer.inputs)


@pytest.mark.parametrize("losses", [[], ["enemy"]])
def test_without_the_teacher_only_the_labels_that_a_loss_needs_are_drawn(start, losses):
    env, _ = start("deathmatch", taught=True, losses=losses)
    env.reset(5)
    assert env.engine.game.is_labels_buffer_enabled() == bool(losses) and env.advice is None
