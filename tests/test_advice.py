"""What training learns from labels and positions: advice on aiming and steering, and our own game variables."""

import pytest
from doomq.advice import aiming, steering
from helpers import SMALL, advised, planned, quietly

from doomq.env.derived import Derived
from doomq.recipe import schedule
from doomq.spec import EITHER
from doomq.store.folder import RunFolder


@pytest.mark.parametrize(
    ("scenario", "advice", "labels", "pressed"),
    [
        ("cig", aiming, {"ENEMY_BEARING": 13, "SHOULD_FIRE": 0}, {"TURN_LEFT_RIGHT_DELTA": -3}),
        ("cig", aiming, {"ENEMY_BEARING": 1, "SHOULD_FIRE": 1}, {"ATTACK": 1}),
        ("cig", aiming, {"ENEMY_BEARING": EITHER, "SHOULD_FIRE": 0, "SHOULD_ADVANCE": 1}, {"MOVE_FORWARD": 1}),
        ("basic", aiming, {"ENEMY_BEARING": -20, "SHOULD_FIRE": EITHER}, {"MOVE_RIGHT": 1}),
        ("freedoom2", aiming, {"ENEMY_BEARING": 30, "SHOULD_FIRE": 0, "ROUTE_BEARING": 0}, {}),
        ("freedoom2", steering, {"ROUTE_BEARING": 3, "SHOULD_USE": 1}, {"MOVE_FORWARD": 1, "SPEED": 1, "USE": 1}),
        ("my_way_home", steering, {"ROUTE_BEARING": -150, "SHOULD_USE": 0}, {"TURN_RIGHT": 1, "MOVE_RIGHT": 1}),
        ("freedoom2", steering, {"ROUTE_BEARING": EITHER, "SHOULD_USE": EITHER}, {}),
    ],
)
def test_advice_recommends_the_buttons_that_do_as_the_labels_say(scenario, advice, labels, pressed):
    spec = planned(scenario).architecture.spec
    buttons = zip(spec.buttons, spec.press(advised(spec, advice, {"SHOULD_ADVANCE": EITHER} | labels)), strict=True)
    assert {name: value for name, value in buttons if value} == pressed


@pytest.mark.parametrize(("scenario", "kills"), [("basic", 10), ("predict_position", 4)])
def test_following_the_advice_hits_a_monster_that_stands_and_leads_one_that_moves(start, scenario, kills):
    env, blueprint = start(scenario, aim_loss=1)
    made = 0
    for seed in range(10):
        env.reset(seed)
        while not env.over:
            labels = dict(zip(env.spec.labels, env.labels(), strict=True))
            env.step(advised(env.spec, aiming, labels, blueprint.recipe.frame_skip))
        made += env.episode()["kills"]
    assert made >= kills


def test_a_rocket_waits_for_a_second_look_and_then_leads_by_its_flight(start):
    env, _ = start("predict_position")
    assert env.labels()[env.spec.labels.index("SHOULD_FIRE")] == 0
    assert env._spotter._lead(-1, 1000 - 30j, 1000 - 30j, tic=0) is None
    # At half the rocket's speed, and at right angles, the lead is the arcsine of a half.
    assert env._spotter._lead(-1, 1000, 1000, tic=3) == pytest.approx(30, abs=1)


def test_the_advice_is_learnt_and_a_player_who_cannot_attack_gets_none():
    settings = SMALL | {"aim_loss": 1, "ratio": "1:2", "learning_rate": 0.003, "picture": "80x8"}
    rows = RunFolder(quietly("basic", settings=settings, steps=800).run).read_metrics()
    losses = [row["losses"]["aiming"] for row in rows if "losses" in row]
    assert losses[-1] < 0.75 * losses[0]
    assert "cannot attack" in planned("take_cover", aim_loss=1).notes[0]


def test_advice_fades_away_by_aim_until():
    settings = SMALL | {"aim_loss": 1, "aim_until": 0.25, "ratio": "1:1", "learning_starts": 20}
    rows = RunFolder(quietly("basic", settings=settings, steps=800).run).read_metrics()
    losses = [row["losses"]["aiming"] for row in rows if "losses" in row]
    assert losses[-1] < 0.01 * losses[0]
    recipe = planned("basic", aim_loss=0.4, aim_until=0.5, steps=100).recipe
    assert [schedule.aim_loss(recipe, steps) for steps in (0, 25, 50, 99)] == pytest.approx([0.4, 0.2, 0, 0])
    assert "aim_loss is 0" in planned("basic", aim_loss=0, aim_until=0.5).notes[0]


def test_a_long_run_has_no_more_advice_than_aim_steps():
    long, short = (planned("basic", aim_loss=1, aim_until=0.5, aim_steps=100, steps=steps) for steps in (1000, 100))
    assert [schedule.aim_loss(long.recipe, steps) for steps in (0, 50, 100)] == pytest.approx([1, 0.5, 0])
    assert [schedule.aim_loss(short.recipe, steps) for steps in (0, 25, 50)] == pytest.approx([1, 0.5, 0])
    assert long.notes[0].startswith("aim_until has no effect") and short.notes[0].startswith("aim_steps has no effect")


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
