"""Tournaments. Every engine that hosts one is on a network that has only loopback."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import pytest
from helpers import DOOMQ, SMALL, as_flags, doomq_json, quietly, run_doomq, wait_until
from test_playing import desk, needs_privacy  # noqa: F401
from test_report import open_page  # noqa: F401
from wads import DEATHMATCH_START, write_room

import doomq
from doomq import loopback
from doomq.arena import person, process, tournament
from doomq.arena.ranking import rank
from doomq.env.scenario import load_scenario
from doomq.store.agent_file import open_agent

pytestmark = needs_privacy
BRIEF = ["--set", "time_limit=12"]
ODD_NAME = "<img src=x> & Zoë"
FRAGILE = """import os, time
from torch import nn


class Encoder(nn.Module):
    calls = 0

    def __init__(self, shape):
        super().__init__()
        self.layer = nn.Conv2d(shape[0], 2, 4, 4)

    def forward(self, pictures):
        self.calls += 1
        fault, _, after = os.environ.get("FAULT", "").partition(" ")
        if fault and self.calls > int(after):
            {"raise": lambda: 1 / 0, "die": os.abort, "hang": lambda: time.sleep(999)}[fault]()
        return self.layer(pictures).flatten(1)
"""


@pytest.fixture(scope="module")
def room(tmp_path_factory):
    """With two starts."""
    return write_room(tmp_path_factory.mktemp("room"), things=[(DEATHMATCH_START, x) for x in (-150, 150)])


@pytest.fixture(scope="module")
def fragile(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fragile")
    (folder / "idea.py").write_text(FRAGILE)
    settings = SMALL | {"encoder": f"{folder}/idea.py:Encoder", "time_limit": 20, "frame_skip": 1}
    del settings["convolutions"]
    return str(quietly("defend_the_center", settings=settings, steps=64, out=folder / "run").run)


def engines_of(command):
    return [own for own in psutil.Process(command.pid).children(recursive=True) if own.name() == "vizdoom"]


def is_alive(own):
    try:
        return own.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_round_robin_that_is_killed_leaves_nothing_running_and_carries_on(room, open_page):  # noqa: F811
    shutil.copy(doomq.bundled.shipped_agents()["defend_the_center"], ODD_NAME)
    agents = ["defend_the_center", "defend_the_line", ODD_NAME]
    command = ["match", *agents, "--scenario", str(room), "--matches", "1", *BRIEF]
    with subprocess.Popen([*DOOMQ, *command], stderr=subprocess.DEVNULL) as first:
        try:
            state = wait_until(lambda: next(Path().glob("tournaments/*/tournament.json"), None))
            before = wait_until(lambda: (now := json.loads(state.read_text()))["matches"] and now)
            wait_until(lambda: len(engines_of(first)) == 2)
            started = psutil.Process(first.pid).children(recursive=True)
            interfaces = [re.findall(r"(\w+):", Path(f"/proc/{own.pid}/net/dev").read_text()) for own in started]
        finally:
            first.kill()
    assert interfaces == [["lo"]] * 3
    wait_until(lambda: not any(map(is_alive, started)), 20)

    before["matches"][0]["frags"]["defend_the_center"] = 77  # which playing it again would undo
    state.write_text(json.dumps(before))
    result = doomq_json(*command)
    assert [set(match["frags"]) for match in result["matches"]] == [set(agents) - {one} for one in agents[::-1]]
    assert result["ranking"][0]["frags"] >= 77 and [row["matches"] for row in result["ranking"]] == [2] * 3
    assert {file.name for file in state.parent.glob("*.*")} - {".lock"} == {
        "tournament.json", "tournament.html", "match-1.mp4",
    }  # fmt: skip

    page, trouble = open_page(Path(result["page"]).absolute(), width=390)
    assert page.locator("#ranking td.text").all_inner_texts() == [row["agent"] for row in result["ranking"]]
    assert "cannot tell" in page.inner_text("#verdict") and not page.locator("img").count()
    wait_until(lambda: page.evaluate("document.querySelector('video').videoWidth") == 640, 30)
    assert page.evaluate("document.documentElement.scrollWidth") == 390 and not trouble

    changed = run_doomq(*command, "--seed", 1, "--out", state.parent)
    assert changed.returncode == 2 and "differs in its seed" in changed.stderr


def test_frags_go_to_the_agent_that_made_them_from_either_start(tmp_path, monkeypatch):
    def scripted(name, *_):
        stored = open_agent("defend_the_center")
        choice = stored.view.spec.choice_names().index(name)
        bias = np.zeros((len(stored.view.spec.choices), stored.architecture.atoms), np.float32)
        bias[choice, -1] = 1e4
        return replace(stored, weights=stored.weights | {"advantage.bias": bias.ravel()})

    monkeypatch.setattr(tournament, "enter", scripted)
    facing_west = f"thing{{type={DEATHMATCH_START};x=30.0;y=0.0;angle=180;}}"
    duel = write_room(tmp_path, things=[(DEATHMATCH_START, -30)], more=facing_west)
    result = tournament.hold_tournament(["wait", "attack"], str(duel), {"time_limit": 330}, matches=2)
    assert [list(match["frags"]) for match in result["matches"]] == [["wait", "attack"], ["attack", "wait"]]
    assert all(match["frags"]["attack"] > match["frags"]["wait"] == 0 for match in result["matches"])
    assert [(row["agent"], row["wins"]) for row in result["ranking"]] == [("attack", 2), ("wait", 0)]


@pytest.mark.parametrize(
    ("fault", "why"),
    [("raise 0", "ZeroDivisionError"), ("raise 6", "ZeroDivisionError"), ("die 6", "died"), ("hang 6", "no answer")],
)
def test_an_agent_that_crashes_or_hangs_forfeits(fault, why, fragile, room, monkeypatch):
    monkeypatch.setenv("FAULT", fault)
    agents = ["defend_the_center", fragile]
    result = tournament.hold_tournament(agents, str(room), {"time_limit": 12}, matches=1, trust_code=True)
    assert why in result["matches"][0]["forfeits"][fragile]
    assert [(row["agent"], row["wins"]) for row in result["ranking"]] == [(agents[0], 1), (fragile, 0)]


def test_the_others_play_on_after_a_forfeit_and_with_bots(fragile, monkeypatch):
    monkeypatch.setenv("FAULT", "raise 0")
    result = doomq_json("match", "cig", fragile, "cig", "--matches", 1, "--set", "bots=2", *BRIEF, "--trust-code")
    assert [(row["agent"], row["forfeits"]) for row in result["ranking"]] == [("cig", 0), ("cig (2)", 0), (fragile, 1)]
    assert "Player 2 is cig (2)" in Path(result["page"]).read_text()


def test_an_agent_needs_only_the_buttons_that_it_presses():
    scenario = load_scenario("multi")
    assert "USE" in set(tournament.enter("cig", scenario, False).view.buttons) - set(scenario.buttons)


def test_stored_code_needs_trust(fragile):
    with pytest.raises(doomq.InputError, match="--trust-code"):
        tournament.hold_tournament(["cig", fragile], "cig", {})


@pytest.mark.parametrize(
    ("agents", "scenario", "settings", "message"),
    [
        (["cig"], "cig", {}, "at least two"),
        (["cig", "cgi"], "cig", {}, "nearest: cig"),
        (["cig", "cig"], "deathmatch", {}, "0 deathmatch starts"),
        (["cig", "cig"], "multi", {"bots": 1}, "room for 1 players beside 1 bots"),
        (["cig", "cig"], "multi_duel", {}, "cig presses .* which multi_duel does not offer"),
    ],
)
def test_a_tournament_that_cannot_be_held_is_refused(agents, scenario, settings, message):
    with pytest.raises(doomq.InputError, match=message):
        tournament.hold_tournament(agents, scenario, settings, trust_code=True)
    assert not list(Path().iterdir())


def test_a_folder_of_other_things_is_left_alone():
    Path("match-1.mp4").write_text("mine")
    with pytest.raises(doomq.InputError, match="not an empty folder"):
        tournament.hold_tournament(["cig", "cig"], "cig", {}, out=Path())
    assert [file.name for file in Path().iterdir()] == ["match-1.mp4"]


def test_without_a_private_network_nothing_starts(monkeypatch):
    monkeypatch.setattr(loopback, "is_possible", lambda: False)
    monkeypatch.setattr(process, "run", lambda *_, **__: pytest.fail("a game was started"))
    with pytest.raises(doomq.InputError, match=r"every network interface.*--open-port"):
        tournament.hold_tournament(["cig", "cig"], "cig", {})
    with pytest.raises(doomq.InputError, match=r"every network interface.*--open-port"):
        person.play("cig", {}, against=["cig"])
    assert not list(Path().iterdir())


def test_the_user_may_go_on_without_one():
    """The whole command is on a private network, and only believes that there can be none."""
    code = "from doomq import cli, loopback; loopback.is_possible = lambda: False; cli.main()"
    command = [*loopback.PREFIX, sys.executable, "-c", code, "match", "cig", "cig", "--matches", "1", "--open-port"]
    done = subprocess.run([*command, *BRIEF], capture_output=True, text=True)
    assert done.returncode == 0 and "others can reach the game" in done.stderr and "1. cig" in done.stdout


@pytest.mark.parametrize(("agents", "seats", "matches"), [(2, 8, 10), (5, 8, 10), (3, 2, 18), (12, 8, 132)])
def test_everyone_takes_each_start_in_turn(agents, seats, matches):
    schedule = tournament._schedule(list(map(str, range(agents))), seats, None, 0)
    starts = Counter(place for _, table in schedule for place in enumerate(table))
    assert len(schedule) == matches and len(starts) == agents * len(schedule[0][1]) and len(set(starts.values())) == 1


def ranked(frags):
    return rank(["a", "b"], [{"frags": {"a": a, "b": b}, "forfeits": {}} for a, b in frags])


def test_equals_are_seldom_told_apart_and_six_straight_wins_are_enough():
    results = list(map(ranked, np.random.default_rng(0).poisson(4, (400, 10, 2)).tolist()))
    assert sum("better" in result["verdict"][0] for result in results) <= 20
    assert "cannot tell" in ranked([(0, 1)] * 5)["verdict"][0]
    assert ranked([(0, 1)] * 6 + [(0, 0)] * 4)["verdict"] == ["b is better than a."]
    assert "add bots" in ranked([(0, 1), (0, 0), (-1, 0)])["verdict"][-1]
    assert ranked([(1, 0)] * 8 + [(0, 1)] * 2)["ranking"][0]["interval"] == pytest.approx([0.4439, 0.9748], abs=1e-4)


def test_the_teachers_commands_run_at_a_small_size(desk):  # noqa: F811
    training = SMALL | {"time_limit": 24, "test_episodes": 1, "eval_episodes": 1}
    shorter = {
        "play": [*BRIEF, "--episodes", 1],
        "eval": [*BRIEF, "--episodes", 1],
        "train": [*as_flags(training), "--steps", 64, "--no-report"],
        "match": [*BRIEF, "--matches", 1],
    }
    text = (Path(__file__).parent.parent / "docs/classroom.md").read_text()
    for line in (line for block in re.findall(r"```sh\n(.*?)```", text, re.S) for line in block.splitlines()):
        command = shlex.split(line)[1:]
        done = run_doomq(*command, *shorter[command[0]], env=desk.environment)
        assert done.returncode == 0, done.stderr
    assert Path("final/tournament.html").is_file() and list(Path("recordings").rglob("*.npz"))
