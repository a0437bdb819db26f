import numpy as np
import pytest
import torch
from helpers import planned, toy_network, toy_recipe
from torch.nn import functional as F

from doomq.env.scenario import load_scenario
from doomq.experience import PolicyInput
from doomq.network.architecture import StochasticMode
from doomq.network.device import repeatable
from doomq.network.layers import LSTM
from doomq.network.model import build_network, export
from doomq.policy.exploration import boltzmann, epsilon_greedy
from doomq.policy.fast import Policy
from doomq.recipe.loading import named_recipes
from doomq.training.plan import plan_run


def toy_inputs(network, steps=5):
    frames = torch.randint(256, (steps, 3, 1, 1, 8, 1), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    return (
        frames,
        torch.zeros(steps, 3, 0),
        torch.zeros(steps, 3, dtype=torch.bool),
        torch.zeros(3, 2 * network.architecture.memory),
    )


@pytest.mark.parametrize("name", ["dqn", "drqn", "d4rqn", "c51m"])
@pytest.mark.parametrize(
    ("scenario", "maps"),
    [
        ("basic", [(8, 9, 14), (8, 4, 6)]),
        *((name, [(32, 14, 26), (64, 6, 12), (64, 4, 10)]) for name in ("defend_the_center", "health_gathering")),
    ],
)
def test_layer_shapes_are_table_1s(name, scenario, maps):
    architecture = planned(scenario, name).architecture
    encoder, x = build_network(architecture).encoder, torch.zeros(1, *architecture.picture_shape)
    assert [(x := layer(x)).shape[1:] for layer in encoder.convolutions] == maps
    assert encoder(torch.zeros(1, 1, *architecture.frame_shape, dtype=torch.uint8)).shape == (1, x.numel())


def test_aitchisons_network_joins_320_features_and_12_numbers():
    blueprint = plan_run(load_scenario("health_gathering_supreme"), "aitchison", {})
    network = build_network(blueprint.architecture)
    assert network.dense.weight.shape == (1024, 332) and network.advantage.weight.shape == (16, 1024)


@pytest.mark.parametrize(("scenario", "pixels"), [("basic", "unit"), ("health_gathering_supreme", "centred")])
@pytest.mark.parametrize("name", named_recipes())
def test_folded_encoder_equals_plain_convolutions_with_their_gradients_and_parameters_are_counted(
    name, scenario, pixels
):
    blueprint = plan_run(load_scenario(scenario), name, {"frame_stack": 2, "pixels": pixels})
    recipe, network = blueprint.recipe, build_network(blueprint.architecture)
    shape = (2, *recipe.picture_size[::-1], 1 if recipe.grey else 3)
    pictures = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    x = torch.from_numpy(pictures).permute(0, 3, 1, 2).flatten(0, 1)[None].float()
    x = (x - 64) / 32 if pixels == "centred" else x / 255
    for layer, (_, _, _, *pool) in zip(network.encoder.convolutions, recipe.convolutions, strict=True):
        x = layer(x).relu()
        x = F.max_pool2d(x, pool[0], padding=sum(pool[1:])) if pool else x
    folded = torch.from_numpy(blueprint.architecture.fold(pictures))
    ours, plain = network.encoder(folded[None]), x.permute(0, 2, 3, 1).flatten(1)
    assert torch.allclose(ours, plain, atol=1e-4)
    gradients = (torch.autograd.grad(y.square().sum(), list(network.encoder.parameters())) for y in (ours, plain))
    for found, wanted in zip(*gradients, strict=True):
        assert (found - wanted).norm() < 1e-3 * wanted.norm()
    assert blueprint.architecture.shapes == {name: p.shape for name, p in network.named_parameters()}


@pytest.mark.parametrize("settings", [{}, {"frame_stack": 2, "last_action": "one_hot"}], ids=["plain", "stacked"])
@pytest.mark.parametrize("scenario", ["basic", "health_gathering_supreme", "deathmatch"])
@pytest.mark.parametrize("name", [name for name in named_recipes() if name != "arnold"])  # see test_committees.py
def test_the_fast_policy_computes_what_the_network_does(name, scenario, settings):
    recipe = planned(scenario, name, **settings).architecture
    network, rng = build_network(recipe), np.random.default_rng(0)
    for parameter in network.parameters():  # so that no scale is 1, no offset 0 and no output near uniform
        parameter.data *= torch.from_numpy(rng.uniform(1, 3, parameter.shape))
        parameter.data += 0.1 * (parameter.dim() == 1)
    frames = rng.integers(256, size=(3, recipe.frame_stack, *recipe.frame_shape), dtype=np.uint8)
    inputs = rng.random((3, recipe.frame_stack, len(recipe.spec.inputs)), np.float32)
    memory = rng.random((3, 2 * recipe.memory), np.float32)
    network.encoder.calibrate(torch.from_numpy(frames))
    with torch.no_grad():
        seen = map(torch.from_numpy, (frames[None], inputs.reshape(1, 3, -1), np.zeros((1, 3), bool), memory))
        outputs, state = network(*seen)
    values, remembered = Policy(network.architecture).load(export(network))(
        PolicyInput(frames, inputs.reshape(3, -1), memory)
    )
    assert values.dtype == remembered.dtype == np.float32
    assert values == pytest.approx(network.action_values(outputs[0]).numpy(), rel=1e-3, abs=1e-4)
    assert remembered == pytest.approx(state.numpy(), abs=1e-4)


@pytest.mark.parametrize("setting", [{"dropout": 0.3}, {"noisy": True}])
def test_the_fast_policys_randomness_has_the_networks_mean_and_spread(setting):
    network = toy_network(toy_recipe(**setting))
    frames, inputs, first, state = toy_inputs(network, steps=1)
    policy, player = (
        Policy(network.architecture).load(export(network)),
        PolicyInput(*(x[:1].numpy() for x in (frames[0], inputs[0], state))),
    )
    chance, luck = (
        StochasticMode(torch.Generator().manual_seed(0), True, True),
        StochasticMode([np.random.default_rng(0)], True, True),
    )
    with torch.no_grad():
        theirs = np.array([network(frames, inputs, first, state, chance)[0][0, 0, :, 0].numpy() for _ in range(600)])
    ours = np.array([policy(player, luck)[0][0] for _ in range(600)])
    assert ours.std(0) == pytest.approx(theirs.std(0), rel=0.15)
    assert ours.mean(0) == pytest.approx(theirs.mean(0), abs=0.2 * float(theirs.std(0).max()))


def test_whitening_decorrelates_patches_and_standardises_features():
    encoder = toy_network(toy_recipe(picture="8x4", convolutions=[[4, 2, 2]], pixels="whitened")).encoder
    rng = np.random.default_rng(0)
    frames = torch.from_numpy(rng.integers(100, size=(500, 1, 2, 4, 1)) + rng.integers(99, size=(500, 1, 2, 4, 4)))
    encoder.calibrate(frames.byte())
    weight, bias = encoder.whitening.fold_into(torch.eye(4)[:, None], torch.zeros(4))
    patches = frames.reshape(-1, 4).float() @ weight[:, 0].T + bias
    assert torch.allclose(patches.T @ patches / len(patches), torch.eye(4), atol=0.05)
    features = encoder(frames.byte()).detach()
    assert [features.mean(), features.std()] == pytest.approx([0, 1], abs=0.01)


def test_whitening_a_blank_screen_stays_finite():
    encoder = toy_network(toy_recipe(pixels="whitened")).encoder
    blank = torch.zeros(5, 1, 1, 8, 1, dtype=torch.uint8)
    encoder.calibrate(blank)
    assert encoder(blank + 255).isfinite().all()


def test_memory_and_its_gradients_are_those_of_torchs_lstm_cell_cleared_at_each_start():
    torch.manual_seed(0)
    ours, theirs = LSTM(3, 4), torch.nn.LSTMCell(3, 4)
    x, start, worth = torch.randn(5, 2, 3, requires_grad=True), torch.randn(2, 8), torch.randn(5, 2, 4)
    first = torch.tensor([[0, 1], [0, 0], [1, 0], [0, 0], [0, 0]], dtype=torch.bool)
    order = [*range(8), *range(12, 16), *range(8, 12)]  # torch puts the candidate before the output gate
    weights = [ours.input.weight, ours.recurrent.weight, ours.input.bias, torch.zeros(16)]
    theirs.load_state_dict({name: w[order] for name, w in zip(theirs.state_dict(), weights, strict=True)})
    state, expected = start.chunk(2, 1), []
    for step, starts in zip(x, first, strict=True):
        state = theirs(step, [part * ~starts[:, None] for part in state])
        expected.append(state[0])
    outputs, last = ours.unroll(x, first, start)
    assert torch.allclose(outputs, torch.stack(expected), atol=1e-6)
    assert torch.allclose(last, torch.cat(state, 1), atol=1e-6)
    by_x, *by_weights = torch.autograd.grad(outputs, [x, *weights[:3]], worth)
    wanted = torch.autograd.grad(torch.stack(expected), [x, *list(theirs.parameters())[:3]], worth)
    for found, gradient in zip([by_x, *(w[order] for w in by_weights)], wanted, strict=True):
        assert torch.allclose(found, gradient, atol=1e-5)


def test_step_by_step_equals_unrolled_and_an_episodes_start_clears_memory():
    network = toy_network(toy_recipe(memory=6))
    frames, inputs, first, state = toy_inputs(network)
    first[3] = True
    unrolled, _ = network(frames, inputs, first, state)
    for t in range(5):
        output, state = network(frames[t : t + 1], inputs[:1], first[:1], state * (t != 3))
        assert torch.allclose(output[0], unrolled[t], atol=1e-6)


def test_dueling_ignores_an_offset_per_atom_that_all_advantages_share():
    network = toy_network(toy_recipe(dueling=True, head="categorical", atoms=5))
    before, _ = network(*toy_inputs(network))
    network.advantage.bias.data += torch.arange(5.0).repeat(2)
    assert torch.allclose(network(*toy_inputs(network))[0], before, atol=1e-5)
    network.value.bias.data += torch.arange(5.0)
    assert torch.allclose(network(*toy_inputs(network))[0], before + torch.arange(5.0), atol=1e-5)


@pytest.mark.parametrize("setting", [{"dropout": 0.5}, {"noisy": True}])
def test_randomness_is_on_only_when_asked_for(setting):
    network = toy_network(toy_recipe(**setting))
    on = StochasticMode(torch.Generator(), dropout=True, noise=True)
    assert not torch.equal(network(*toy_inputs(network), on)[0], network(*toy_inputs(network), on)[0])
    assert torch.equal(network(*toy_inputs(network))[0], network(*toy_inputs(network))[0])


def test_a_run_sets_the_callers_precision_and_benchmarking_aside_and_puts_them_back():
    def settings():
        backends = torch.backends
        return backends.cudnn.benchmark, backends.cuda.matmul.fp32_precision, backends.mkldnn.matmul.fp32_precision

    with repeatable(1):
        usual = settings()
    try:
        torch.backends.cudnn.benchmark = True
        torch.set_float32_matmul_precision("medium")
        callers = settings()
        with repeatable(1):
            assert settings() == usual and usual[:2] == (False, "ieee")
        assert settings() == callers and torch.get_float32_matmul_precision() == "medium"
    finally:
        torch.backends.cudnn.benchmark = False
        torch.set_float32_matmul_precision("highest")


def test_exploration_draws_with_the_stated_probabilities():
    values, rng = np.tile(2 * np.log([1, 3, 6]), (20_000, 1)), np.random.default_rng(0)
    spec = planned("basic", buttons=["MOVE_LEFT", "MOVE_RIGHT"]).architecture.spec
    assert np.bincount(boltzmann(values, spec, 2, [rng] * 20_000)[:, 0]) / 20_000 == pytest.approx(
        [0.1, 0.3, 0.6], abs=0.015
    )
    assert np.bincount(epsilon_greedy(values, spec, 0.3, rng)[:, 0]) / 20_000 == pytest.approx(
        [0.1, 0.1, 0.8], abs=0.015
    )
