"""Rare goals: the search, the route that it gives, and the pay for following it."""

import json
from dataclasses import replace

import numpy as np
import pytest
from helpers import SMALL, outcome, planned, quietly
from wads import ARMOUR, PLAYER_START, write_corridor, write_room

import doomq
from doomq.env.scenario import load_scenario
from doomq.machine import allowed_cores
from doomq.store.folder import RunFolder
from doomq.teacher.landmarks import landmarks
from doomq.teacher.moves import Moves
from doomq.teacher.planner import Planner
from doomq.teacher.route import PATIENCE, STRIDE, RoutePay
from doomq.teacher.scout import Trail
from doomq.teacher.search import Search
from doomq.workers import stepping
from doomq.workers.pool import Pool

SEARCHING = SMALL | {"search": 100, "eval_episodes": 1, "test_episodes": 0}


@pytest.fixture(autouse=True)
def brief(monkeypatch):
    monkeypatch.setattr("doomq.teacher.search._AFTER_THE_GOAL", 3000)
    monkeypatch.setattr("doomq.teacher.search._AFTER_THE_LAST_NEWS", 0)


def test_a_levels_keys_and_switches_are_read_from_its_wad():
    found = landmarks(load_scenario("freedoom1").home("E1M1"), "E1M1")
    assert [landmark.key for landmark in found] == ["Blue", "", "", ""]
    assert len(found[0].opens) == 4  # both sides of two doors


def test_a_level_is_known_by_its_cfg_and_not_its_name(tmp_path):
    assert load_scenario(write_corridor(tmp_path)).sections() == ["unarmed", "maze", "level"]
    assert load_scenario("freedoom2").sections() == ["combat", "level", "freedoom2"]
    assert load_scenario("my_way_home").sections() == ["unarmed", "maze", "my_way_home"]
    assert "search has no effect" in planned("basic", search=2).notes[0]


def test_the_route_fetches_the_key_and_presses_the_switch_and_following_it_pays(tmp_path):
    blueprint = planned(write_corridor(tmp_path), **SEARCHING | {"shaping": {}, "shaping_rise": {}, "hints": {}})
    spec = blueprint.env.view.spec
    with Pool(blueprint.env, blueprint.architecture, allowed_cores()[:1], [1]) as pool:
        search = Search(blueprint.recipe, 0, pool)
        search.begin_if_needed(lambda: None)
        while name := search.unfinished():
            search.play_round(name)
        terms = [*blueprint.env.terms, RoutePay(search.conclude(), 1)]
        pool.reconfigure(0, replace(blueprint.env, terms=terms))
        way = np.array(search.drawings["MAP01"]["route"])
        assert way[:, 0].min() < -300 and way[-1, 0] > 500 and way[way[:, 0] > 216][:, 1].max() > 0

        def paid(*script):
            """Each part's rewards, for parts that are a count of steps and the buttons held."""
            moment, rewards, (worker,) = stepping.Moment(5, []), [], pool.collectors
            for count, *pressed in script:
                action = (spec.choices.index(tuple(int(name in pressed) for name in spec.buttons)),)
                rewards.append([])
                for _ in range(count):
                    worker.ask(stepping.advance, moment, action, 0.0)
                    moment.actions.append(action)
                    rewards[-1].append((stepped := worker.answer()).reward)
                    if stepped.episode:
                        return rewards, stepped
            return rewards, stepped

        ahead, about = (14, "MOVE_FORWARD"), (14, "TURN_LEFT")
        (early, waiting), last = paid(ahead, (999, "USE"))
        assert sum(early) == pytest.approx(-2 * 184 / STRIDE, rel=1) and sum(early) < -1  # away from the key
        assert not last.terminal and len(early + waiting) == PATIENCE // 4
        (_, to_the_key, _, back), _ = paid(about, (20, "MOVE_FORWARD"), about, (30, "MOVE_FORWARD"))
        assert sum(to_the_key[:10]) > 1.5 and sum(back[:15]) > 2  # eastwards pays, now that it has the key


def walk(*points, goal=None):
    positions = np.array([(x, y, 0.0) for x, y in points])
    ones = np.ones(len(points))
    return Trail(positions, 0 * ones, 100 * ones, ones, [], np.zeros(len(points), int), goal)


def test_a_short_way_that_random_play_mostly_falls_from_is_avoided():
    def way(falls):
        moves, ledge = Moves(), [(64 * n, 0) for n in range(6)]
        round_about = [(0, 0), (0, 64), (0, 128), *((64 * n, 128) for n in range(1, 6)), (320, 64), (320, 0)]
        pit = [(128, -64 * n) for n in range(1, 9)] + [(0, -64 * n) for n in range(8, -1, -1)]
        for trail in [walk(*ledge, goal=1), walk(*round_about, goal=1), *[walk(ledge[2], *pit)] * falls]:
            moves.add(trail, from_the_start=not moves.starts)
        return Planner(moves, []).plan([], 1)[1]

    assert [128, 0] in way(falls=0) and [128, 0] not in way(falls=3)


def test_a_run_that_is_stopped_in_its_search_resumes_to_the_same_end_and_is_drawn(tmp_path, monkeypatch):
    cfg, settings = write_corridor(tmp_path), SEARCHING | {"checkpoint_seconds": 0}
    whole = quietly(cfg, settings=settings, steps=400, out="whole", report=True)
    play_round = Search.play_round
    with monkeypatch.context() as crash, pytest.raises(ZeroDivisionError):
        crash.setattr(Search, "play_round", lambda self, name: 1 / 0 if self.steps else play_round(self, name))
        quietly(cfg, settings=settings, steps=400, out="broken")
    with pytest.raises(doomq.RunError, match="saved at step"):
        doomq.resume("broken", progress=False, report=False, callback=lambda row: row["steps"] > 200 and 1 / 0)
    assert outcome(doomq.resume("broken", progress=False, report=False).run) == outcome(whole.run)
    info = RunFolder(whole.run).info()
    assert 0 < info["search"]["MAP01"]["goal_at"] < info["search"]["MAP01"]["steps"]
    assert "route" in info["diagnosis"]["terms"] and {"teacher", "search", "shaping"} <= set(info["aids"])
    assert info["teacher"]["name"] == "the route" and info["teacher"]["score"] > info["teacher"]["random"]
    drawing = (whole.run / "report-files/corridor-map-MAP01.svg").read_text()
    assert all(label in drawing for label in ("places visited", "the route found", "the agent"))


def test_a_search_without_a_goal_says_so_and_a_scenario_that_pays_on_the_way_has_none(tmp_path, caplog):
    walking = "available_buttons = { MOVE_FORWARD TURN_LEFT TURN_RIGHT }"
    run = quietly(write_room(tmp_path, walking), settings=SEARCHING, steps=100, report=True).run
    assert "the search found no goal in MAP01" in caplog.text and "try a higher search" in caplog.text
    assert "The search found no goal" in (run / "report.html").read_text()
    assert json.loads((run / "maps.json").read_text())["MAP01"]["route"] == []
    assert "search" not in RunFolder(quietly("deadly_corridor", settings=SEARCHING, steps=100).run).info()


def test_a_route_to_pay_that_does_not_end_the_episode_is_only_advice(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("doomq.teacher.search.PROBE_STEPS", 1)
    rules = "available_buttons = { MOVE_FORWARD TURN_LEFT TURN_RIGHT }\narmor_reward = 0.01\nepisode_timeout = 900"
    cfg = write_room(tmp_path, rules, things=[(PLAYER_START, -150), (ARMOUR, 150)])
    settings = SEARCHING | {"route_reward": 2, "steps": 1200, "replay": 1300, "hints": {}, "learning_starts": 1200}
    folder = RunFolder(quietly(cfg, settings=settings).run)
    info, episodes = folder.info(), [row for row in folder.read_metrics() if row["kind"] == "episode"]
    assert info["teacher"]["name"] == "the route" and "shaping" not in info["aids"]
    assert {episode["tics"] for episode in episodes} == {900} and not info["diagnosis"]["terms"]["route"]
    assert "route_reward has no effect" in caplog.text


def test_a_goal_whose_script_ends_the_episode_a_moment_later_gets_a_paid_route():
    run = quietly("my_way_home", settings=SEARCHING | {"frame_skip": 1, "search": 150}, steps=100)
    assert RunFolder(run.run).info()["search"]["MAP01"]["goal_at"] and "shaping" in run.aids


def test_a_goal_that_pays_a_moment_before_the_end_is_no_pay_on_the_way():
    # With this seed, the probe's random play comes upon the vest.
    blueprint = planned("my_way_home", "fast")
    with Pool(blueprint.env, blueprint.architecture, allowed_cores()[:1]) as pool:
        search = Search(blueprint.recipe, 61, pool)
        search.begin_if_needed(lambda: None)
    assert list(search.maps) == ["MAP01"]
