"""A network with `mirror` plays a mirrored game with mirrored actions."""

import numpy as np
import pytest
import torch
from helpers import planned

from doomq.env.scenario import load_scenario
from doomq.experience import Batch
from doomq.learning.learner import Learner
from doomq.network.model import build_network
from doomq.training.plan import plan_run

STEPS = 4


def test_left_and_right_change_places_where_both_are_offered():
    for buttons, twins in [("TURN_RIGHT", [0, 1, 4, 5, 2, 3]), ("MOVE_RIGHT", list(range(8)))]:
        assert planned("basic", buttons=["TURN_LEFT", buttons, "ATTACK"]).architecture.spec.mirrored_choices() == twins


def mismatch_after_learning(scenario, settings):
    blueprint = plan_run(load_scenario(scenario), "fast", {"sequence": STEPS - 1, "precision": "fp32"} | settings)
    recipe, spec, rng = blueprint.recipe, blueprint.architecture.spec, np.random.default_rng(0)
    pictures = rng.integers(256, size=(STEPS, recipe.frame_stack, *spec.picture), dtype=np.uint8)
    numbers = rng.random((STEPS, recipe.frame_stack, len(spec.inputs) - len(spec.choices)), np.float32)
    actions = rng.integers(len(spec.choices), size=(STEPS, recipe.frame_stack))
    first, state = np.zeros((STEPS, 1), bool), np.zeros((1, 2 * recipe.memory), np.float32)

    def sequence(pictures, actions):
        frames = blueprint.architecture.fold(pictures.copy()[:, None])
        inputs = np.concatenate([numbers, np.eye(len(spec.choices), dtype=np.float32)[actions]], 2)
        return frames, inputs.reshape(STEPS, 1, -1), first, state

    learner, ones = (
        Learner(build_network(blueprint.architecture), blueprint.learner, torch.device("cpu")),
        np.ones((STEPS - 1, 1), np.float32),
    )
    batch = Batch(
        *sequence(pictures, actions),
        np.zeros((1, 0), np.float32),
        np.zeros((STEPS - 1, 1, len(spec.groups)), int) + np.arange(STEPS - 1)[:, None, None] % 2,
        ones,
        first[1:],
        first[1:],
        ones,
        ones,
        ones,
        ones,
    )
    for seed in range(3):
        learner.update(batch, 1e-3, seed)
    swapped = np.array(spec.mirrored_choices())
    real, mirrored = (
        learner.network(*map(torch.from_numpy, sequence(*game)))[0].detach()
        for game in [(pictures, actions), (pictures[..., ::-1, :], swapped[actions])]
    )
    return (mirrored[:, :, swapped] - real).abs().max()


@pytest.mark.parametrize(
    ("scenario", "settings"),
    [
        *((name, {}) for name in ("basic", "defend_the_center", "health_gathering_supreme", "deadly_corridor")),
        ("deathmatch", {}),
        ("take_cover", {"frame_stack": 2, "noisy": True}),
        ("take_cover", {"dense": 0, "layer_norm": False}),
        ("take_cover", {"dense": 0, "layer_norm": False, "memory": 0, "stored_state": False, "head": "scalar"}),
    ],
)
def test_a_mirrored_game_gets_mirrored_outputs_also_after_learning(scenario, settings):
    assert mismatch_after_learning(scenario, {"mirror": True, **settings}) < 1e-4


def test_without_the_tie_it_does_not():
    assert mismatch_after_learning("basic", {"mirror": False}) > 0.01
