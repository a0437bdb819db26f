import numpy as np
import pytest
import torch
from helpers import TOY_LAYOUT, toy_recipe
from torch.nn import functional as F

from doomq.game.scenario import load_scenario
from doomq.game.senses import fold_patches
from doomq.network import size
from doomq.network.layers import Chance, Memory
from doomq.network.model import build_network
from doomq.network.policy import boltzmann, epsilon_greedy
from doomq.recipe.loading import load_recipe, named_recipes
from doomq.run.plan import plan_run


def toy_inputs(network, steps=5):
    frames = torch.randint(256, (steps, 3, 1, 1, 8, 1), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    return (
        frames,
        torch.zeros(steps, 3, 0),
        torch.zeros(steps, 3, dtype=torch.bool),
        torch.zeros(3, 2 * network.recipe.memory),
    )


@pytest.mark.parametrize("name", ["dqn", "drqn", "d4rqn", "c51m"])
def test_layer_shapes_are_table_1s(name):
    assert load_recipe(name, "basic").feature_maps == [(9, 14, 8), (4, 6, 8)]
    for scenario in ("defend_the_center", "health_gathering", None):
        assert load_recipe(name, scenario).feature_maps == [(14, 26, 32), (6, 12, 64), (4, 10, 64)]


def test_aitchisons_network_joins_320_features_and_12_numbers():
    rules = plan_run(load_scenario("health_gathering_supreme"), "aitchison", {}, 0, "cpu")
    network = build_network(rules.recipe, rules.layout)
    assert network.dense.weight.shape == (1024, 332) and network.advantage.weight.shape == (16, 1024)


@pytest.mark.parametrize("scenario", ["basic", "defend_the_center"])
@pytest.mark.parametrize("name", named_recipes())
def test_folded_encoder_equals_plain_convolutions_and_parameters_are_counted(name, scenario):
    rules = plan_run(load_scenario(scenario), name, {"frame_stack": 2}, 0, "cpu")
    recipe, network = rules.recipe, build_network(rules.recipe, rules.layout)
    shape = (2, *recipe.picture_size[::-1], 1 if recipe.grey else 3)
    pictures = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    x = torch.from_numpy(pictures).permute(0, 3, 1, 2).flatten(0, 1)[None].float()
    x = (x - 64) / 32 if recipe.centre_pixels else x / 255
    for layer, (_, _, _, *pool) in zip(network.encoder.convolutions, recipe.convolutions, strict=True):
        x = layer(x).relu()
        x = F.max_pool2d(x, pool[0], padding=sum(pool[1:])) if pool else x
    folded = torch.from_numpy(np.array([fold_patches(picture, recipe.patch) for picture in pictures]))
    assert torch.allclose(network.encoder(folded[None]), x.permute(0, 2, 3, 1).flatten(1), atol=1e-4)
    assert size.parameters(recipe, rules.layout) == sum(p.numel() for p in network.parameters())


def test_memory_is_torchs_lstm():
    ours, theirs, x = Memory(3, 4), torch.nn.LSTM(3, 4), torch.linspace(-2, 2, 30).view(5, 2, 3)
    order = [*range(8), *range(12, 16), *range(8, 12)]  # torch puts the candidate before the output gate
    weights = [ours.input.weight, ours.recurrent.weight, ours.input.bias, torch.zeros(16)]
    theirs.load_state_dict({name: w[order] for name, w in zip(theirs.state_dict(), weights, strict=True)})
    assert torch.allclose(ours(x, torch.zeros(5, 2, dtype=torch.bool), torch.zeros(2, 8))[0], theirs(x)[0], atol=1e-6)


def test_step_by_step_equals_unrolled_and_an_episodes_start_clears_memory():
    network = build_network(toy_recipe(memory=6), TOY_LAYOUT)
    frames, inputs, first, state = toy_inputs(network)
    first[3] = True
    unrolled, _ = network(frames, inputs, first, state)
    for t in range(5):
        output, state = network(frames[t : t + 1], inputs[:1], first[:1], state * (t != 3))
        assert torch.allclose(output[0], unrolled[t], atol=1e-6)


def test_dueling_ignores_an_offset_per_atom_that_all_advantages_share():
    network = build_network(toy_recipe(dueling=True, head="categorical", atoms=5), TOY_LAYOUT)
    before, _ = network(*toy_inputs(network))
    network.advantage.bias.data += torch.arange(5.0).repeat(2)
    assert torch.allclose(network(*toy_inputs(network))[0], before, atol=1e-5)
    network.value.bias.data += torch.arange(5.0)
    assert torch.allclose(network(*toy_inputs(network))[0], before + torch.arange(5.0), atol=1e-5)


@pytest.mark.parametrize("setting", [{"dropout": 0.5}, {"noisy": True}])
def test_randomness_is_on_only_when_asked_for(setting):
    network = build_network(toy_recipe(**setting), TOY_LAYOUT)
    on = Chance(torch.Generator(), dropout=True, noise=True)
    assert not torch.equal(network(*toy_inputs(network), on)[0], network(*toy_inputs(network), on)[0])
    assert torch.equal(network(*toy_inputs(network))[0], network(*toy_inputs(network))[0])


def test_exploration_draws_with_the_stated_probabilities():
    values, rng = np.tile(2 * np.log([1, 3, 6]), (20_000, 1)), np.random.default_rng(0)
    assert np.bincount(boltzmann(values, 2, rng)) / 20_000 == pytest.approx([0.1, 0.3, 0.6], abs=0.015)
    assert np.bincount(epsilon_greedy(values, 0.3, rng)) / 20_000 == pytest.approx([0.1, 0.1, 0.8], abs=0.015)
