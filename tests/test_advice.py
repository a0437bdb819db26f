"""Our rules for aiming, and our own game variables."""

import pytest
from helpers import advised, planned, pressed_by

from doomq.env.derived import Derived
from doomq.env.labels import Sight
from doomq.teacher.aiming import Aim, Aiming
from doomq.teacher.effects import effects_of


@pytest.mark.parametrize(
    ("scenario", "aim", "pressed"),
    [
        ("cig", Aim(13, fire=False), {"TURN_LEFT_RIGHT_DELTA": -3}),
        ("cig", Aim(1, fire=True), {"ATTACK": 1}),
        ("cig", Aim(fire=False, advance=True), {"MOVE_FORWARD": 1}),
        ("basic", Aim(-20), {"MOVE_RIGHT": 1}),
    ],
)
def test_an_aim_makes_the_buttons_that_follow_it_the_cheapest(scenario, aim, pressed):
    spec = planned(scenario).architecture.spec
    effects = effects_of(spec, 4)
    assert pressed_by(spec, advised(spec, aim.firing(effects) + aim.turning(effects) + aim.walking(effects))) == pressed


@pytest.mark.parametrize(("scenario", "kills"), [("basic", 10), ("predict_position", 4)])
def test_following_the_advice_hits_a_monster_that_stands_and_leads_one_that_moves(start, scenario, kills):
    env, _ = start(scenario, taught=True, teacher="auto")
    made = 0
    for seed in range(10):
        env.reset(seed, taught=True)
        while not env.over:
            env.step(advised(env.spec, env.advice))
        made += env.episode()["kills"]
    assert made >= kills


def test_a_rocket_waits_for_a_second_look_and_then_leads_by_its_flight(start):
    env, _ = start("predict_position", taught=True)
    assert "ATTACK" in pressed_by(env.spec, (int(env.advice.argmax()),))
    aiming = Aiming()
    assert aiming._lead(-1, 1000 - 30j, 1000 - 30j, tic=0) is None
    # At half the rocket's speed, and at right angles, the lead is the arcsine of a half.
    assert aiming._lead(-1, 1000, 1000, tic=3) == pytest.approx(30, abs=1)


def test_a_bearing_is_the_same_on_a_wide_screen(start):
    bearings = []
    for resolution in ("320x240", "400x225"):
        sight = Sight(start("basic", taught=True, teacher="auto", resolution=resolution)[0].state, ("Monster",))
        bearings.append(sight.bearing(sight.target().x + sight.target().width / 2))
    assert abs(bearings[0]) > 5 and bearings[1] == pytest.approx(bearings[0], abs=0.7)


def test_ground_pays_for_new_squares_and_hardly_for_circling():
    def covered(places):
        derived, readings = Derived(["GROUND"]), {}
        for step, x in enumerate(places):
            derived.add_to(readings := {"POSITION_X": x, "POSITION_Y": 0}, 0, 4 * step)
        return readings["GROUND"]

    assert covered([128 * n for n in range(20)]) == 20
    assert covered([0, 128] * 10) == pytest.approx(2 + 18 * 8 / 1050)


def test_pickups_count_supplies_and_not_a_respawn():
    derived, counts = Derived(["PICKUPS"]), []
    usual = dict.fromkeys(["ARMOR", "AMMO2", "AMMO3", "AMMO5", "AMMO6", "DEATHCOUNT"], 0) | {"HEALTH": 50}
    for change in [{}, {"AMMO3": 4}, {"HEALTH": 10}, {"HEALTH": 100, "DEATHCOUNT": 1}]:
        derived.add_to(readings := usual | change, 0, 0)
        counts.append(readings["PICKUPS"])
    assert counts == [0, 1, 1, 1]
