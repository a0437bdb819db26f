"""Learning on tiny tasks with known answers, and what must not reach the loss."""

import copy

import numpy as np
import pytest
import torch
from helpers import some_batch, targets_of, toy_learner, toy_recipe, toy_replay, toy_steps, toy_values

from doomq.learning.optimizer import Optimizer

HEADS = {
    "dqn": {},
    "c51": {"head": "categorical", "support": [-2, 6], "atoms": 33, "double_q": True, "dueling": True},
    "fast": {
        "head": "gaussian",
        "support": [-2, 6],
        "atoms": 33,
        "target": "none",
        "span_episodes": True,
        "sequence": 8,
    },
}


def trained(recipe, episodes, updates=300):
    learner, replay, rng = toy_learner(recipe), toy_replay(recipe, episodes), np.random.default_rng(0)
    for update in range(updates):
        learner.update(replay.sample(rng), 1e-2 * (1 - update / updates), update)
    return learner.network


@pytest.mark.parametrize("head", HEADS)
def test_a_timeout_is_not_a_death(head):
    recipe = toy_recipe(**HEADS[head], discount=0.75, target_period=10)
    survived = trained(recipe, [toy_steps(recipe, [(0, action, 1)], last_state=0) for action in (0, 1)] * 20)
    assert toy_values(survived, [0])[0] == pytest.approx([4, 4], abs=0.2)
    died = trained(recipe, [toy_steps(recipe, [(0, action, 1)]) for action in (0, 1)] * 20, updates=100)
    assert toy_values(died, [0])[0] == pytest.approx([1, 1], abs=0.2)


@pytest.mark.parametrize("head", HEADS)
def test_a_chain_converges_to_value_iterations_q(head):
    # Action 1 moves on, and pays 2 at the chain's end; action 0 stops, and pays a tenth of the state.
    recipe = toy_recipe(**HEADS[head])
    episodes = [[*((s, 1, 0) for s in range(stop)), (stop, 0, stop / 10)] for stop in range(3)]
    network = trained(recipe, [toy_steps(recipe, e) for e in [*episodes, [(0, 1, 0), (1, 1, 0), (2, 1, 2)]]] * 10)
    assert toy_values(network, [0, 1, 2]) == pytest.approx(np.array([[0, 1.62], [0.1, 1.8], [0.2, 2]]), abs=0.08)


@pytest.mark.parametrize(("head", "poor"), [("dqn", -2), ("c51", -0.4), ("fast", -0.4)])
def test_an_action_gap_keeps_the_best_value_and_widens_its_lead(head, poor):
    # At 0.5 a gap doubles. On a support 8 wide, at most 0.8 of it counts.
    recipe = toy_recipe(**HEADS[head], action_gap=0.5)
    episodes = [[(0, 0, 1.75)], [(0, 1, 2)], [(1, 0, 2)], [(1, 1, 0)]]
    network = trained(recipe, [toy_steps(recipe, episode) for episode in episodes] * 10)
    assert toy_values(network, [0, 1]) == pytest.approx(np.array([[1.5, 2], [2, poor]]), abs=0.08)


@pytest.mark.parametrize("head", ["c51", "fast"])
def test_a_wider_support_leaves_the_learnt_values_as_they_are(head):
    recipe = toy_recipe(**HEADS[head])
    learner, rng = toy_learner(recipe), np.random.default_rng(0)
    replay = toy_replay(
        recipe, [toy_steps(recipe, [(0, action, reward)]) for action in (0, 1) for reward in (2, 2.5, 3)] * 5
    )
    for update in range(200):
        learner.update(replay.sample(rng), 1e-2 * (1 - update / 200), update)
    learner.move_target()
    learner.set_support(-2.3, 8)
    for network in filter(None, (learner.network, learner.target)):
        assert network.support[-1] == 8 and toy_values(network, [0])[0] == pytest.approx([2.5, 2.5], abs=0.15)


@pytest.mark.parametrize("head", HEADS)
def test_the_values_follow_a_discount_that_changes(head):
    recipe = toy_recipe(**HEADS[head], discount=0.5, target_period=10)
    learner, rng = toy_learner(recipe), np.random.default_rng(0)
    replay = toy_replay(recipe, [toy_steps(recipe, [(0, action, 1)], last_state=0) for action in (0, 1)] * 20)
    for update in range(320):
        learner.anneal(0.5 if update < 20 else 0.75, 0)
        learner.update(replay.sample(rng), 1e-2 * (1 - update / 320), update)
    assert toy_values(learner.network, [0])[0] == pytest.approx([4, 4], abs=0.2)


def test_weight_decay_shrinks_the_matrices_by_the_rate_and_leaves_the_rest():
    plain, decayed = (toy_learner(toy_recipe(layer_norm=True, weight_decay=decay)) for decay in (0, 2))
    before = copy.deepcopy(dict(plain.network.named_parameters()))
    for learner in (plain, decayed):
        learner.update(some_batch(toy_recipe()), 0.1, 0)
    for name, start in before.items():
        lost = plain.network.get_parameter(name) - decayed.network.get_parameter(name)
        assert torch.allclose(lost, 0.2 * start * (start.dim() > 1), atol=1e-6), name


@pytest.mark.parametrize("memory", [0, 16])
def test_recalling_a_cue_takes_memory(memory):
    recipe = toy_recipe(memory=memory, dense=0 if memory else 16, sequence=3, discount=0, pixels="centred")
    episodes = [[(cue, 0, 0), (2, 0, 0), (3, answer, float(answer == cue))] for cue in (0, 1) for answer in (0, 1)]
    network = trained(recipe, [toy_steps(recipe, episode) for episode in episodes] * 10)
    answers = np.array([toy_values(network, [cue, 2, 3])[-1] for cue in (0, 1)])
    assert answers == pytest.approx(np.eye(2) if memory else np.full((2, 2), 0.5), abs=0.15)


def test_burn_in_changes_the_values_and_gets_no_gradient():
    recipe = toy_recipe(memory=8, burn_in=2, sequence=3)
    learner, batch = toy_learner(recipe), some_batch(recipe)
    seen = []
    learner.network.encoder.register_forward_hook(
        lambda _, __, output: seen.append((len(output), output.requires_grad))
    )
    learner.differentiate(batch, 0)
    assert seen == [(2 * 32, False), (3 * 32, True)]
    learner.target.memory.recurrent.weight.zero_()
    before = learner.differentiate(batch, 0).losses
    batch.frames[:2] = 255 - batch.frames[:2]
    assert learner.differentiate(batch, 0).losses != before


@pytest.mark.parametrize(
    "extra", [{}, {"double_q": True}, {"double_q": True, "dropout": 0.5}, {"double_q": True, "sequence": 8}]
)
def test_after_a_copy_the_target_agrees_with_the_online_network_at_every_index(extra):
    recipe = toy_recipe(**{"memory": 8, "burn_in": 2, "sequence": 3} | extra)
    learner, batch = toy_learner(recipe), some_batch(recipe)
    learner.update(batch, 0.1, 0)
    stale = targets_of(learner, batch, 0)
    learner.move_target()
    outputs, _ = learner.network(*map(torch.from_numpy, batch[:4]))
    expected = batch.rewards + 0.9 * ~batch.terminal * outputs[3:].amax((2, 3)).detach().numpy()
    assert targets_of(learner, batch, 0).numpy() == pytest.approx(expected, abs=1e-5)
    assert stale.numpy() != pytest.approx(expected, abs=1e-2)


@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize(
    "extra", [{"target": "none"}, {"target": "none", "sequence": 8}, {"double_q": True, "dropout": 0.5, "burn_in": 2}]
)
def test_a_sequence_ends_on_the_stored_memory_of_its_last_frame(extra, stored):
    recipe = toy_recipe(**{"memory": 8, "sequence": 3, "stored_state": stored} | extra)
    steps = toy_steps(recipe, [(state % 8, 0, 0) for state in range(40)], last_state=0)
    steps.records["state"] = steps.records["index"][:, None] / 40
    learner, replay = toy_learner(recipe), toy_replay(recipe, [steps])
    batch = replay.gather(np.array([[0], [30]]), np.ones(1))
    usual = targets_of(learner, batch)[-1]
    assert targets_of(learner, batch._replace(state=batch.state + 1))[-1].equal(usual) == stored
    assert targets_of(learner, batch._replace(last_state=batch.last_state + 1))[-1].equal(usual) != stored
    assert 40 * batch.last_state == pytest.approx(40 * batch.state[:, : 16 * stored] + len(batch.first) - 1, abs=0.1)


def test_double_q_chooses_with_the_online_network_and_judges_with_the_target():
    for double, value in [(False, 7), (True, 3)]:
        learner = toy_learner(toy_recipe(double_q=double))
        for network, values in [(learner.network, [1.0, 0.0]), (learner.target, [3.0, 7.0])]:
            network.advantage.weight.data.zero_()
            network.advantage.bias.data = torch.tensor(values)
        batch = some_batch(toy_recipe())
        assert targets_of(learner, batch, 0).numpy() == pytest.approx(batch.rewards + 0.9 * ~batch.terminal * value)


@pytest.mark.parametrize("extra", [{"multi_step": 3, "head": "categorical"}, {"trace": 0.8, "head": "gaussian"}, {}])
def test_garbage_in_padding_changes_nothing(extra):
    recipe = toy_recipe(memory=8, sequence=4, double_q=True, **extra)
    learner, batch = toy_learner(recipe), some_batch(recipe)
    before, padding = learner.differentiate(batch, 0).losses, batch.weights == 0
    assert padding.any()
    batch.frames[:-1][padding], batch.rewards[padding], batch.actions[padding] = 77, 1e3, 1
    assert learner.differentiate(batch, 0).losses == before


def test_dropout_varies_the_loss_and_never_the_targets():
    recipe = toy_recipe(memory=8, burn_in=1, sequence=2, dropout=0.5, double_q=True)
    learner, batch = toy_learner(recipe), some_batch(recipe)
    assert torch.equal(targets_of(learner, batch, 0), targets_of(learner, batch, 1))
    assert learner.differentiate(batch, 0).losses != learner.differentiate(batch, 1).losses


def test_the_anchored_loss_equals_a_plain_loop():
    recipe = toy_recipe(temporal_difference=False, losses=["anchored"])
    learner, batch = toy_learner(recipe), some_batch(recipe)
    learner.update(batch, 0.1, 0)  # so that the two networks differ
    errors = []
    for row, (now, then) in enumerate(batch.frames.reshape(2, -1, 8).argmax(2).T):
        targets = toy_values(learner.target, [now])[0]
        following = 0 if batch.terminal[0, row] else 0.9 * toy_values(learner.network, [then]).max()
        targets[batch.actions[0, row, 0]] = batch.rewards[0, row] + following
        errors += list(toy_values(learner.network, [now])[0] - targets)
    assert learner.differentiate(batch, 0).losses.item() == pytest.approx(np.square(errors).mean(), rel=1e-5)


def test_target_copies_count_updates():
    learner = toy_learner(toy_recipe(target_period=3))
    batch, copied = some_batch(toy_recipe()), []
    for _ in range(7):
        learner.update(batch, 0.01, 0)
        copied.append(torch.allclose(learner.target.dense.weight, learner.network.dense.weight))
    assert copied == [False, False, True, False, False, True, False]


def test_a_soft_target_moves_by_its_rate_after_each_update():
    recipe = toy_recipe(target="soft", target_rate=0.1)
    learner, batch = toy_learner(recipe), some_batch(recipe)
    learner.target.dense.weight += 1
    for _ in range(5):
        learner.update(batch, 0, 0)
    assert torch.allclose(learner.target.dense.weight - learner.network.dense.weight, torch.tensor(0.9**5), atol=1e-6)


def test_the_gradient_is_clipped_to_its_norm_and_keeps_its_direction():
    free, clipped, roomy = (
        torch.cat([g.flatten() for g in toy_learner(r).differentiate(some_batch(r), 0).gradients])
        for r in (toy_recipe(gradient_norm=norm) for norm in (0, 0.01, 1e6))
    )
    assert free.norm() > 0.1 and torch.allclose(clipped, free * 0.01 / free.norm()) and torch.equal(roomy, free)


def test_importance_weights_scale_each_steps_loss():
    learner, batch = toy_learner(toy_recipe(discount=0, batch=2)), some_batch(toy_recipe(batch=2))
    learner.network.advantage.weight.data.zero_(), learner.network.advantage.bias.data.zero_()
    batch.rewards[:], batch.weights[:] = [2, 4], [1, 0.25]
    assert learner.differentiate(batch, 0).losses.item() == (1 * 2**2 + 0.25 * 4**2) / 2


@pytest.mark.parametrize(("kind", "reference"), [("adam", torch.optim.Adam), ("rmsprop", torch.optim.RMSprop)])
def test_optimizers_are_torchs_with_its_defaults(kind, reference):
    ours = torch.nn.Linear(3, 2)
    theirs = copy.deepcopy(ours)
    optimizer, expected = Optimizer(kind, dict(ours.named_parameters())), reference(theirs.parameters(), 0.01)
    for step in range(3):
        for parameter in theirs.parameters():
            parameter.grad = parameter.detach() + step
        optimizer.step([parameter.grad.clone() for parameter in theirs.parameters()], 0.01)
        expected.step()
    assert torch.allclose(ours.weight, theirs.weight, atol=1e-6)


@pytest.mark.parametrize("settings", [HEADS["fast"], {"target": "soft"}])
def test_features_that_drift_are_centred_again_and_no_value_changes(settings):
    recipe = toy_recipe(**settings, pixels="whitened")
    learner = toy_learner(recipe)
    batch = some_batch(recipe)
    frames = torch.from_numpy(batch.frames).flatten(0, 1)
    learner.update(batch, 0, 0)
    networks = [own for own in (learner.network, learner.target) if own]
    for network in networks:
        network.encoder.layers[0].bias.data += 1
    before = [toy_values(network, range(8)) for network in networks]
    assert learner.network.encoder(frames).mean() > 1
    for seed in range(40):
        learner.update(batch, 0, seed)
    for network, values in zip(networks, before, strict=True):
        assert network.encoder(frames).mean().item() == pytest.approx(0, abs=1e-4)
        assert toy_values(network, range(8)) == pytest.approx(values, abs=1e-4)


@pytest.mark.parametrize("settings", [HEADS["fast"], {"target": "soft"}, {"sequence": 8}])
def test_no_gradient_moves_the_mean_of_whitened_features(settings):
    recipe = toy_recipe(**settings, pixels="whitened")
    learner, batch = toy_learner(recipe), some_batch(recipe)
    learner.update(batch, 0, 0)
    (layer,) = learner.network.encoder.layers
    layer.bias.data += 9  # so every unit is on, and its bias moves the mean alone
    learner._recentre(batch)
    gradients = dict(
        zip(dict(learner.network.named_parameters()), learner.differentiate(batch, 0).gradients, strict=True)
    )
    weight, bias = (gradients[f"encoder.convolutions.0.{part}"].norm() for part in ("weight", "bias"))
    assert bias < 1e-4 * weight
