"""`doomq play` under a virtual display, with real key presses."""

import contextlib
import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import psutil
import pytest
from helpers import DOOMQ, planned, run_doomq, wait_until

import doomq
from doomq import loopback
from doomq.arena.controls import Controls
from doomq.env.names import KNOWN
from doomq.recordings.files import read_recordings
from doomq.recordings.redraw import redraw
from doomq.workers.pool import Pool

needs_privacy = pytest.mark.skipif(not loopback.is_possible(), reason="this system allows no network namespace")


class Desk:
    def __init__(self, display):
        self.environment = os.environ | {"DISPLAY": display}

    def do(self, line):
        return subprocess.run(["xdotool", *line.split()], env=self.environment, capture_output=True, text=True).stdout

    def title(self):
        return self.do("getwindowfocus getwindowname")

    @contextlib.contextmanager
    def playing(self, *arguments):
        with subprocess.Popen([*DOOMQ, *map(str, arguments)], env=self.environment, stdout=subprocess.PIPE) as game:
            try:
                wait_until(lambda: "doomq:" in self.title() or game.poll() is not None)
                yield game
            finally:
                game.kill()


@pytest.fixture
def desk():
    if not (shutil.which("Xvfb") and shutil.which("xdotool")):
        pytest.skip("Xvfb and xdotool are not installed")
    command = ["Xvfb", "-noreset", "-displayfd", "1", "-nolisten", "tcp", "-screen", "0", "900x480x24"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        yield Desk(f":{server.stdout.readline().strip()}")
        server.terminate()


def result_of(game):
    printed = game.communicate(timeout=200)[0]
    assert game.returncode == 0
    return json.loads(printed)


def test_keys_and_the_mouse_are_played_scored_and_recorded(desk):
    doomq.evaluate("defend_the_center", episodes=1, tics=8, record="kept")
    with desk.playing("play", "defend_the_center", "--record", "kept", "--episodes", 2, "--json") as game:
        desk.do("keydown Left sleep 0.6 keyup Left sleep 0.3 key space sleep 0.3")
        desk.do("mousemove_relative 90 0 sleep 0.2 " * 3 + "key p")
        wait_until(lambda: "paused" in desk.title())
        desk.do("key Escape")
        result = result_of(game)
    assert result["seeds"] == [1] and list(result["scores"]) == ["you", "the shipped agent", "random play"]

    pupil = planned("defend_the_center")
    _, recording = read_recordings("kept", pupil.env)
    pressed = dict(zip(recording.buttons, recording.presses.T, strict=True))
    assert len(recording.presses) == result["left_at"]
    first = [np.flatnonzero(pressed[name])[0] for name in ("TURN_LEFT", "ATTACK", "TURN_RIGHT")]
    assert first == sorted(first)
    with Pool(pupil.env, pupil.architecture, [0]) as pool:
        ((_, episode),) = pool.map(redraw, [(recording,)])
    assert pupil.env.view.spec.firing[episode.actions].any()


def test_an_idle_person_is_scored_as_eval_scores_the_shipped_agent(desk):
    with desk.playing("play", "basic", "--episodes", 2, "--seed", 4, "--set", "time_limit=40", "--json") as game:
        result = result_of(game)
    scored = doomq.evaluate("basic", episodes=2, seed=4, tics=40)["episodes"]
    assert result["scores"]["you"] == [-40, -40] and result["left_at"] is None
    assert result["scores"]["the shipped agent"] == [episode["return"] for episode in scored]


@needs_privacy
def test_a_person_meets_agents_on_a_private_network(desk):
    with desk.playing("play", "cig", "--against", "cig", "--set", "time_limit=30", "--json") as game:
        desk.do("key p")
        wait_until(lambda: "paused" in desk.title())
        engines = [own for own in psutil.Process(game.pid).children(recursive=True) if own.name() == "vizdoom"]
        networks = {Path(f"/proc/{process}/ns/net").readlink() for process in ["self", *(e.pid for e in engines)]}
        desk.do("key p")
        result = result_of(game)
    assert len(engines) == len(networks) == 2
    assert result["measure"] == "frags" and list(result["scores"]) == ["you", "cig"] and result["seeds"] == [0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("basic --record kept", "needs a display"),
        ("basic --episodes 0", "episodes must be"),
        ("basic --set discount=0.5", "discount cannot be set"),
        ("basic --against basic", "0 deathmatch starts"),
        ("multi --against cig --against cig", "room for 2 players, and not for 3"),
        ("cig --against cig --record kept", "cannot be recorded"),
    ],
)
def test_what_cannot_be_played_is_refused(arguments, message):
    unseen = {name: value for name, value in os.environ.items() if "DISPLAY" not in name}
    done = run_doomq("play", *arguments.split(), env=unseen)
    assert done.returncode == 2 and message in done.stderr and not list(Path().iterdir())


@pytest.mark.parametrize(
    ("buttons", "keys", "sideways", "expected"),
    [
        ("MOVE_LEFT MOVE_RIGHT ATTACK", {"left", "click"}, 50, [1, 0, 1]),
        ("TURN_LEFT TURN_RIGHT", {"d"}, 0, [0, 1]),
        ("TURN_LEFT TURN_RIGHT", set(), -50, [1, 0]),
        ("TURN_LEFT TURN_RIGHT TURN_LEFT_RIGHT_DELTA", {"left"}, 16, [1, 0, 2]),
        ("TURN_LEFT_RIGHT_DELTA MOVE_FORWARD_BACKWARD_DELTA", {"left", "w"}, 0, [-3.5, 50]),
    ],
)
def test_keys_reach_whichever_buttons_a_scenario_has(buttons, keys, sideways, expected):
    assert Controls(buttons.split()).press(keys, sideways) == expected


def test_every_button_has_a_key_that_is_shown():
    for button in KNOWN["button"]:
        controls = Controls([button])
        assert any(controls.press({controls.legend()[0][1].split(", ")[0]}, 0)), button
