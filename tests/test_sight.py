"""The aid `sight`, on the real engine."""

import ctypes
import hashlib
import runpy
from pathlib import Path
from types import SimpleNamespace

import av
import cv2
import numpy as np
import pytest
import torch
from helpers import SMALL, break_off, outcome, planned, quietly, run_doomq
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file

import doomq
from doomq.network.compiled.library import library
from doomq.sight import seer
from doomq.store.folder import RunFolder

WINDOW = slice(40, 104)


def test_its_weights_never_change_since_stored_agents_depend_on_them():
    assert hashlib.sha256(seer.WEIGHTS.read_bytes()).hexdigest()[:16] == "0fc94e4209702d5a"


@pytest.mark.skipif(not library(), reason="no compiled kernels")
@pytest.mark.parametrize("window", [WINDOW, slice(0, 120), slice(22, 70)])
def test_the_kernels_see_what_torch_sees(start, window):
    screen = start("deadly_corridor")[0].state.screen_buffer
    ours, torchs = seer.Seer(window)(screen), seer._in_torch(window)(screen)
    assert ours.std() > 10 and abs(ours - torchs).max() <= 1 and (ours == torchs).mean() > 0.999


def test_whole_numbers_see_what_the_trained_weights_do(start):
    screen = start("deadly_corridor")[0].state.screen_buffer
    network = runpy.run_path(Path(__file__).parent.parent / "benchmarks/sight/network.py")["SightNetwork"]()
    network.load_state_dict(load_file(seer.WEIGHTS))
    colours = torch.tensor(seer.LOGARITHM[screen[WINDOW]]).float().permute(2, 0, 1)
    trained = network(colours[None], WINDOW)[0].detach().permute(1, 2, 0).clamp(0, 255).round().numpy()
    errors = abs(seer.see(screen, WINDOW)[WINDOW.start // 2 : WINDOW.stop // 2] - trained)
    assert errors.max() <= 3 and errors.mean() < 0.1


@pytest.mark.skipif(not library(), reason="no compiled kernels")
@pytest.mark.parametrize("wide", [0, 1])
def test_the_harshest_pictures_overflow_no_integer(wide, monkeypatch):
    has_vnni = ctypes.c_int.in_dll(library(), "has_vnni")
    if wide > has_vnni.value:
        pytest.skip("this processor has no VNNI")
    monkeypatch.setattr(has_vnni, "value", wide)
    rng = np.random.default_rng(0)
    for side, share in (1, 0.5), (4, 0.5), (8, 0.03), (8, 0.97):
        blocks = (rng.random((120 // side, 160 // side, 3)) < share) * np.uint8(255)
        screen = blocks.repeat(side, 0).repeat(side, 1)
        assert abs(seer.Seer(WINDOW)(screen) - seer._in_torch(WINDOW)(screen)).max() <= 2


@given(st.integers(0, 114), st.integers(6, 120))
def test_the_window_holds_the_rows_that_are_kept(top, rows):
    bottom = min(top + rows, 120)
    window = seer.window_around(top, bottom)
    assert 0 <= window.start <= top and bottom <= window.stop <= 120
    assert window.start % 2 == 0 and (window.stop - window.start) % seer.CELL == 0


@pytest.mark.parametrize(
    ("scenario", "kind", "channel"), [("defend_the_line", "Monster", 1), ("health_gathering", "Health", 2)]
)
def test_it_finds_what_the_engine_labels_on_a_map_that_it_never_saw(start, scenario, kind, channel):
    env, _ = start(scenario, buffers=["depth", "labels"], weapon=False)
    said, truths, depths, names = [], [], [], env.spec.choice_names()
    for _ in range(12):
        state = env.state
        said.append(seer.see(state.screen_buffer, WINDOW).repeat(2, 0).repeat(2, 1)[WINDOW])
        truths.append(
            np.isin(state.labels_buffer, [own.value for own in state.labels if own.object_category == kind])[WINDOW]
        )
        depths.append(state.depth_buffer[WINDOW])
        env.step((names.index("turn left"),))
    said, truths = np.array(said), np.array(truths)
    assert said[truths][:, channel].mean() > 100 > 10 * said[~truths][:, channel].mean()
    assert np.corrcoef(said[..., 0].ravel(), np.ravel(depths))[0, 1] < -0.6


def test_the_plain_picture_comes_first_and_unchanged(start):
    seeing, plain = (start("basic", sight=sight)[0].observer.pictures[-1] for sight in (True, False))
    assert seeing.shape[2] == 7 and np.array_equal(seeing[..., :3], plain) and seeing[..., 3:].any((0, 1))[:2].all()


def test_a_run_lists_it_resumes_exactly_and_plays_wherever_an_agent_does(monkeypatch):
    settings = SMALL | {"sight": True, "checkpoint_seconds": 0}
    whole = quietly("basic", settings=settings, steps=320, out="whole")
    break_off(monkeypatch, 200, "basic", settings=settings, steps=320, out="stopped")
    assert RunFolder(whole.run).info()["aids"] == ["sight"]
    assert outcome(doomq.resume("stopped", progress=False, report=False).run) == outcome(whole.run)

    agent = doomq.load("whole")
    with doomq.make_env("basic", settings=settings, render_mode="rgb_array") as env:
        picture = env.reset(seed=0)[0]["picture"]
        agent.act(SimpleNamespace(screen_buffer=env.render(), game_variables=np.array([50.0])))
    assert np.array_equal(agent._observer.pictures[-1].transpose(2, 0, 1), picture[:, ::5, ::2])

    assert run_doomq("watch", "whole", "--saliency", "--set", "time_limit=9", "--out", "a.mp4").returncode == 0
    with av.open("a.mp4") as video:
        inset = next(video.decode()).to_ndarray(format="rgb24")[480:]
    red, green, _ = cv2.split(np.hsplit(inset[:, :990], 3)[1].astype(np.int16))
    assert (red - green).max() > 60  # the monster, on a ground of grey


def test_it_is_refused_on_other_screens_and_with_unaided():
    for other in ({"grey": True}, {"resolution": "320x240"}, {"unaided": True}):
        with pytest.raises(doomq.InputError, match="sight"):
            planned("basic", sight=True, **other)
        assert "sight" not in planned("deadly_corridor", **other).aids
