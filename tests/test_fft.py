"""The shortcuts for a large pooled first layer give what the plain way does."""

import itertools

import numpy as np
import pytest
import torch
from helpers import planned, toy, toy_learner, toy_network, toy_recipe, toy_replay, toy_steps

from doomq.experience import PolicyInput, Steps
from doomq.network import fft, fft_encoder
from doomq.network.architecture import Architecture
from doomq.network.model import export
from doomq.policy.fast import Policy
from doomq.recipe.loading import named_recipes

WIDE = {"picture": "20x21", "grey": False, "frame_stack": 4, "convolutions": [[32, 7, 1, 4, 1]], "batch": 8}


def noise_replay(recipe):
    steps = toy_steps(recipe, [(0, step % 2, step) for step in range(12)])
    frames = np.random.default_rng(0).integers(256, size=(12, *toy(recipe).architecture.frame_shape), dtype=np.uint8)
    return toy_replay(recipe, [Steps(frames, steps.records)])


def test_the_transforms_correlate():
    rng = np.random.default_rng(0)
    for height, taps in itertools.product([7, 8, 45, 120], [1, 4, 7]):
        x, w = rng.normal(size=height), rng.normal(size=taps)
        picture, kernel, result = fft.transforms(height, taps)
        assert result @ ((kernel @ w) * (picture @ x)) == pytest.approx(np.correlate(x, w), abs=1e-5)


def test_only_aitchisons_recipe_takes_the_shortcuts():
    assert [name for name in named_recipes() if planned("take_cover", name).architecture.uses_fft] == [
        "aitchison",
        "aitchison_code",
    ]


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"picture": "23x22", "convolutions": [[32, 8, 1, 3]], "pixels": "centred"},
        {"convolutions": [[32, 9, 1, 2, 1], [4, 2, 1, 2]], "grey": True, "frame_stack": 12, "pixels": "whitened"},
        {"convolutions": [[48, 11, 1, 1]], "picture": "16x40", "frame_stack": 1},
    ],
)
def test_features_gradients_and_play_equal_the_plain_convolutions(settings, monkeypatch):
    recipe = toy_recipe(**WIDE | settings)
    assert toy(recipe).architecture.uses_fft
    frames = noise_replay(recipe).sample(np.random.default_rng(0)).frames[0]
    frames[0] = 0  # every place in every pool ties

    def results():
        network = toy_network(recipe)
        network.encoder.calibrate(torch.from_numpy(frames))
        features = network.encoder(torch.from_numpy(frames))
        nothing = np.zeros((len(frames), 0), np.float32)
        values, _ = Policy(network.architecture).load(export(network))(PolicyInput(frames, nothing, nothing))
        gradients = torch.autograd.grad(features.square().sum(), list(network.encoder.parameters()))
        return features, torch.from_numpy(values), *gradients

    ours = results()
    monkeypatch.setattr(Architecture, "uses_fft", False)
    for found, wanted in zip(ours, results(), strict=True):
        assert (found - wanted).norm() < 1e-3 * wanted.norm()


def test_in_bf16_features_and_gradients_stay_near_those_of_fp32():
    recipe = toy_recipe(**WIDE)
    encoder = toy_network(recipe).encoder
    frames = torch.from_numpy(noise_replay(recipe).sample(np.random.default_rng(0)).frames[0])

    def results(bf16):
        with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
            features = encoder(frames).float()
        return features, *torch.autograd.grad(features.square().sum(), list(encoder.parameters()))

    for found, wanted in zip(results(bf16=True), results(bf16=False), strict=True):
        assert 0 < (found - wanted).norm() < 0.02 * wanted.norm()


def test_a_layer_with_no_live_unit_gets_no_gradient():
    recipe = toy_recipe(**WIDE)
    encoder = toy_network(recipe).encoder
    encoder.convolutions[0].bias.data.fill_(-100)
    encoder(torch.zeros(2, 4, *toy(recipe).architecture.frame_shape, dtype=torch.uint8)).sum().backward()
    assert not encoder.convolutions[0].weight.grad.any()


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_remembered_target_features_save_passes_and_change_no_bit(precision, monkeypatch):
    recipe = toy_recipe(**WIDE, target_period=5, precision=precision)

    def train():
        learner, replay, rng, passes = toy_learner(recipe), noise_replay(recipe), np.random.default_rng(0), []
        encode = learner.target.encoder._maps
        learner.target.encoder._maps = lambda frames: passes.append(1) or encode(frames)
        start = learner.export()
        for update in range(14):
            if update == 7:
                learner.restore(start, update)
            learner.update(replay.sample(rng), 1e-2, update)
        return {name: array.tobytes() for name, array in export(learner.network).items()}, len(passes)

    weights, passes = train()
    monkeypatch.setattr(fft_encoder, "MAX_CACHE_BYTES", 0)
    forgetful_weights, forgetful_passes = train()
    assert weights == forgetful_weights
    assert passes <= 4 * 11 < forgetful_passes  # four sets of target weights, and eleven frames that follow a step
