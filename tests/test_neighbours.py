"""The Gymnasium environment and an exported agent, as other libraries use them."""

import pickle
from pathlib import Path

import gymnasium
import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium.utils.env_checker import check_env
from helpers import planned

import doomq
from doomq.evaluation.export import _WholeAgent
from doomq.network.model import build_network, export
from doomq.store.agent_file import StoredAgent


@pytest.mark.parametrize("grey", [False, True])
def test_it_renders_the_whole_screen(start, grey):
    ours, _ = start("basic", grey=grey)
    with doomq.make_env("basic", settings={"grey": grey}, render_mode="rgb_array") as env:
        env.reset(seed=np.int64(5))
        env.step(2), ours.step((2,))
        assert env.render().shape == (120, 160, 3) and env.metadata["render_fps"] == 35 / 3
        assert (env.render() == np.atleast_3d(ours.state.screen_buffer)).all()


def test_gymnasium_makes_it_by_name_and_collects_its_frames():
    with gymnasium.make("doomq.gymnasium_env:doomq/Doom-v0", scenario="basic", render_mode="rgb_array_list") as env:
        env.reset(seed=1), env.step(0)
        assert len(env.render()) == 2
    with doomq.make_env("basic", render_mode="rgb_array") as env:
        check_env(env)
    with pytest.raises(doomq.InputError, match="render_mode"):
        doomq.make_env("basic", render_mode="ansi")


def test_a_late_step_sends_no_more_than_an_early_one(monkeypatch):
    with doomq.make_env("my_way_home") as env:
        env.reset(seed=0)
        sizes, ask = [], env._worker.ask
        monkeypatch.setattr(env._worker, "ask", lambda *job: sizes.append(len(pickle.dumps(job))) or ask(*job))
        for _ in range(200):
            env.step(0)
    assert len(sizes) == 200 and len(set(sizes)) == 1


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    ("picture", "crop", "grey"),
    [
        ("200x30", [0.4, 0.467, 0.533, 0.6, 0.9], True),
        ("100x60", [0.2, 0.3, 1], False),
        ("84x84", [0, 1], False),
        ("80x60", [0, 1], True),
        ("80x40", [0, 1], False),
        ("160x16", [0.2, 0.43, 0.53, 0.63, 1], False),
        ("320x240", [0, 1], False),
    ],
)
def test_an_export_makes_the_same_picture_to_the_last_bit(picture, crop, grey):
    blueprint = planned("basic", picture=picture, crop=crop, grey=grey, dense=4, memory=4)
    view, weights = blueprint.env.view, export(build_network(blueprint.architecture))
    agent = _WholeAgent(StoredAgent(blueprint.recipe, view, blueprint.architecture, weights, {}, None, ""))
    agent.forward = agent._picture
    screen = np.random.default_rng(0).integers(256, size=view.screen_shape, dtype=np.uint8)
    torch.onnx.export(agent, (torch.from_numpy(screen),), "a.onnx", dynamo=False, opset_version=17, input_names=["x"])
    (theirs,) = onnxruntime.InferenceSession(Path("a.onnx")).run(None, {"x": screen})
    assert np.array_equal((255 * theirs).round(), np.atleast_3d(view.shrunk(screen)).transpose(2, 0, 1).ravel())
