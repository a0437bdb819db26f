"""An agent as a torch module, as an ONNX file, and in a window."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import av
import numpy as np
import onnxruntime
import pytest
import torch
from helpers import (
    DOOMQ,
    planned,
    run_doomq,
    toy,
    toy_learner,
    toy_recipe,
    toy_replay,
    toy_steps,
    wait_until,
)

import doomq
from doomq.evaluation.export import export as export_onnx
from doomq.evaluation.saliency import saliency
from doomq.experience import PolicyInput, Steps
from doomq.network.model import build_network, export
from doomq.policy.agent import Agent
from doomq.policy.fast import Policy
from doomq.recipe.loading import named_recipes
from doomq.store.agent_file import StoredAgent

CASES = [
    *(("basic", name, {}) for name in named_recipes()),
    ("deathmatch", "fast", {}),
    ("health_gathering_supreme", "fast", {"picture": "80x32", "octaves": 2, "frame_stack": 2}),
    ("health_gathering", "fast", {"sight": True, "crop": [0.33, 0.58, 0.91]}),
]


def lively(architecture):
    """Weights whose choices depend on what they see."""
    network = build_network(architecture)
    network.encoder.calibrate(torch.randint(256, (9, architecture.frame_stack, *architecture.frame_shape)).byte())
    return {name: 3 * array if name.endswith("weight") else array for name, array in export(network).items()}


@pytest.mark.parametrize(("scenario", "recipe", "settings"), CASES)
def test_the_module_gives_our_values_and_its_gradients_reach_the_picture(scenario, recipe, settings):
    architecture, rng = planned(scenario, recipe, **settings).architecture, np.random.default_rng(0)
    policy = Policy(architecture).load(lively(architecture))
    module = policy.module()
    pictures = rng.integers(256, size=(2, architecture.frame_stack, *architecture.spec.picture), dtype=np.uint8)
    inputs, memory = (rng.random((2, size), np.float32) for size in (module.input_size, module.memory_size))
    seen = (torch.from_numpy(pictures).permute(0, 1, 4, 2, 3).flatten(1, 2) / 255).requires_grad_()
    found = module(seen, torch.from_numpy(inputs), torch.from_numpy(memory))
    for ours, theirs in zip(policy(PolicyInput(architecture.fold(pictures), inputs, memory)), found, strict=True):
        assert theirs.detach().numpy() == pytest.approx(ours, rel=2e-3, abs=2e-3)
    assert torch.autograd.grad(module(seen)[0].max(), seen)[0].any()


@pytest.mark.parametrize(("scenario", "recipe", "settings"), CASES)
def test_an_exported_agent_takes_our_actions(start, scenario, recipe, settings):
    env, blueprint = start(scenario, recipe, **settings)
    view, weights = blueprint.env.view, lively(blueprint.architecture)
    export_onnx(StoredAgent(blueprint.recipe, view, blueprint.architecture, weights, {}, None, ""), Path("a.onnx"))
    session = onnxruntime.InferenceSession("a.onnx")
    facts = json.loads(session.get_modelmeta().custom_metadata_map["doomq"])
    agent, state = (
        Agent(Policy(blueprint.architecture).load(weights), view, view.frame_skip, 0),
        np.zeros(facts["state_size"], np.float32),
    )
    for step in range(12):
        numbers = [*(env.state.game_variables if view.variables else []), *[env.state.tic] * view.episode_tic]
        given = {"screen": env.state.screen_buffer, "variables": np.array(numbers, np.float32), "state": state}
        buttons, values, state = session.run(None, {wanted.name: given[wanted.name] for wanted in session.get_inputs()})
        assert buttons.tolist() == agent.act(env.state)
        assert values == pytest.approx(agent.action_values, rel=0.01, abs=0.01)
        env.step(tuple((step + 1) % 2 * 2 % size for size in view.spec.sizes))


def test_the_example_plays_an_export_as_eval_does_without_doomq():
    assert run_doomq("export", "defend_the_center", "--out", "out/a.onnx").returncode == 0
    text = (Path(__file__).parent.parent / "examples/play_onnx.py").read_text()
    blocked = "import sys; sys.modules.update(doomq=None, torch=None)\n"
    printed = subprocess.check_output(
        [sys.executable, "-c", blocked + text, "out/a.onnx", "defend_the_center.cfg"], text=True
    )
    assert printed == f"return: {doomq.evaluate('defend_the_center', episodes=1)['mean']['return']}\n"


def test_a_missing_package_names_its_extra():
    code = "import sys, doomq.cli; sys.modules['onnx'] = None; sys.argv[1:] = 'export basic --out a.onnx'.split()"
    done = subprocess.run([sys.executable, "-c", f"{code}; doomq.cli.main()"], capture_output=True, text=True)
    assert done.returncode == 2 and "`onnx` extra" in done.stderr


def test_saliency_finds_the_pixel_that_decides():
    recipe, rng = toy_recipe(discount=0), np.random.default_rng(0)
    frames, actions = rng.integers(256, size=(2000, 1, 8, 1), dtype=np.uint8), rng.integers(2, size=2000)
    rewards = (2 * actions - 1) * (frames[:, 0, 5, 0] / 128 - 1)
    records = toy_steps(recipe, [(0, *step) for step in zip(actions, rewards, strict=True)]).records
    learner, replay = toy_learner(recipe), toy_replay(recipe, [Steps(frames, records)])
    for update in range(400):
        learner.update(replay.sample(rng), 1e-2 * (1 - update / 400), update)
    architecture, nothing = toy(recipe).architecture, np.zeros((1, 0), np.float32)
    module = Policy(architecture).load(export(learner.network)).module()
    heat = np.mean([saliency(module, architecture.spec, frame[None], nothing, nothing)[0] for frame in frames[:20]], 0)
    assert heat[5] > 0.8 and np.delete(heat, 5).max() < 0.2


def test_watch_shows_progress_and_adds_the_agents_own_picture():
    done = run_doomq(
        "watch", "basic", "--saliency", "--scenario", "simpler_basic", "--set", "time_limit=9", "--out", "a.mp4"
    )
    with av.open("a.mp4") as video:
        assert "playing: tic 0" in done.stderr and (video.streams.video[0].height, video.streams.video[0].frames) == (
            554,
            9,
        )


def test_without_a_display_live_says_so():
    done = run_doomq("watch", "basic", "--live", env={k: v for k, v in os.environ.items() if "DISPLAY" not in k})
    assert done.returncode == 2 and "needs a display" in done.stderr


@pytest.fixture
def display():
    if not (shutil.which("Xvfb") and shutil.which("xdotool")):
        pytest.skip("Xvfb and xdotool are not installed")
    with subprocess.Popen(
        ["Xvfb", "-noreset", "-displayfd", "1", "-nolisten", "tcp", "-screen", "0", "992x480x24"],
        stdout=subprocess.PIPE,
        text=True,
    ) as server:
        yield os.environ | {"DISPLAY": f":{server.stdout.readline().strip()}"}
        server.terminate()


def test_the_window_pauses_steps_and_closes(display):
    def xdotool(line):
        return subprocess.run(["xdotool", *line.split()], env=display, capture_output=True, text=True).stdout

    def step():
        found = re.search(r"step (\d+)", xdotool("getwindowfocus getwindowname"))
        return int(found[1]) if found else 0

    with subprocess.Popen(
        [*DOOMQ, "watch", "defend_the_center", "--live", "--json"], env=display, stdout=subprocess.PIPE
    ) as viewer:
        try:
            wait_until(step)
            xdotool("key space")
            paused = wait_until(lambda: (now := step()) == (xdotool("sleep 1") or step()) and now)
            xdotool("key Right")
            wait_until(lambda: step() > paused)
            assert (xdotool("sleep 0.5") or step()) == paused + 1
            xdotool("key space")
            wait_until(lambda: step() > paused + 3)
            xdotool("key Escape")
            assert json.loads(viewer.communicate(timeout=60)[0])["mean"]["kills"] > 20
        finally:
            viewer.kill()
