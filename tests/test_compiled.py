"""The compiled kernels compute what torch does."""

import ctypes

import numpy as np
import pytest
import torch
from helpers import planned
from torch import nn

import doomq
from doomq.experience import PolicyInput, Steps
from doomq.learning.learner import Learner
from doomq.learning.optimizer import CompiledAdam, Optimizer
from doomq.learning.replay import Replay
from doomq.network.compiled import passes
from doomq.network.compiled.library import library
from doomq.network.model import build_network, export
from doomq.policy.fast import Policy

CPU = torch.device("cpu")


def noise_in(blueprint, rng, steps=40):
    records = np.zeros(steps, blueprint.replay.record)
    for name in ("reward", "inputs", "labels", "state"):
        records[name] = rng.normal(size=records[name].shape)
    records["action"] = rng.integers(blueprint.architecture.spec.sizes, size=records["action"].shape)
    records["advice"][:, 1::2] = True
    records["index"], records["acted"] = np.arange(steps) % 13, True
    records["terminal"] = records["index"] == 12
    replay = Replay(blueprint.replay)
    replay.add(Steps(rng.integers(256, size=(steps, *blueprint.replay.frame_shape), dtype=np.uint8), records), 0)
    return replay


class Imitation(nn.Module):
    """A further loss on the action values, as a teacher's is."""

    def forward(self, batch, _):
        return -batch.values.log_softmax(2)[..., 1]


CASES = [
    ("defend_the_center", {}),
    ("health_gathering_supreme", {}),  # mirrored, with windows that overlap
    ("cig", {}),  # groups of actions, an action gap and the enemy loss
    ("basic", {"trace": 0, "variables": [], "last_action": "none", "pixels": "unit", "gradient_norm": 0.01}),
    ("basic", {"dense": 19, "memory": 5, "atoms": 7, "convolutions": [[4, 8, 4], [21, 4, 3]], "picture": "50x30"}),
    ("basic", {"batch": 1, "sequence": 1, "span_episodes": False, "grey": True, "convolutions": [[3, 4, 4]]}),
]


def learners(blueprint, monkeypatch):
    ours = Learner(build_network(blueprint.architecture), blueprint.learner, CPU)
    with monkeypatch.context() as without:
        without.setattr(passes, "library", lambda: None)
        theirs = Learner(build_network(blueprint.architecture), blueprint.learner, CPU)
    assert ours._compiles, "the kernels are not built for this source; install doomq again"
    assert not theirs._compiles
    return ours, theirs


@pytest.mark.parametrize("taught", [False, True])
@pytest.mark.parametrize(("scenario", "settings"), CASES)
def test_losses_and_gradients_are_torchs(scenario, settings, taught, monkeypatch):
    blueprint = planned(scenario, **{"batch": 5, "replay": 2000, "precision": "fp32"} | settings)
    ours, theirs = learners(blueprint, monkeypatch)
    rng = np.random.default_rng(0)
    replay = noise_in(blueprint, rng)
    for learner in (ours, theirs) if taught else ():
        learner.add_loss("imitation", Imitation())
    for update in range(3):
        theirs.set_support(-2 - update, 3)
        theirs.update(replay.sample(rng), 3e-3, update)
        for learner in (ours, theirs):
            learner.anneal(0.9 - update / 10, 1)
        ours.restore(theirs.export(), theirs.updates)
        batch = replay.sample(rng)
        batch.weights[:] *= rng.uniform(0.5, 1, batch.weights.shape)
        found, wanted = ours.differentiate(batch, 0), theirs.differentiate(batch, 0)
        assert found.losses.tolist() == pytest.approx(wanted.losses.tolist(), rel=1e-4)
        for gradient, truth in zip(found.gradients, wanted.gradients, strict=True):
            assert (gradient - truth).norm() <= 1e-3 * truth.norm()


@pytest.mark.parametrize(("scenario", "settings"), CASES)
def test_no_result_depends_on_avx512(scenario, settings, monkeypatch):
    wide = ctypes.c_int.in_dll(library(), "has_avx512")
    if not wide.value:
        pytest.skip("this processor has no AVX-512")
    blueprint, weights = planned(scenario, **{"replay": 2000, "precision": "fp32"} | settings), []
    for value in (1, 0):
        monkeypatch.setattr(wide, "value", value)
        learner, rng = Learner(build_network(blueprint.architecture), blueprint.learner, CPU), np.random.default_rng(0)
        replay = noise_in(blueprint, rng)
        for update in range(2):
            learner.update(replay.sample(rng), 3e-3, update)
        weights.append(export(learner.network))
    assert all(np.array_equal(array, weights[1][name]) for name, array in weights[0].items())


def test_adams_steps_and_state_are_torchs():
    parameters = [{"weight": torch.linspace(-1, 1, 37)} for _ in range(2)]
    optimizers, gradient = (CompiledAdam(parameters[0]), Optimizer("adam", parameters[1])), torch.zeros(37)
    for step in range(1, 6):
        gradient.copy_(torch.arange(37.0).mul(step).sin() * 10.0**-step)
        for optimizer in optimizers:
            optimizer.step([gradient], 0.1 / step)
    assert torch.allclose(parameters[0]["weight"], parameters[1]["weight"], atol=1e-6)
    for name, array in optimizers[1].export().items():
        assert optimizers[0].export()[name] == pytest.approx(array, rel=1e-4)


@pytest.mark.parametrize(("scenario", "settings"), CASES)
def test_acting_is_numpys_and_no_row_depends_on_the_others(scenario, settings, monkeypatch):
    architecture, rng = planned(scenario, **settings).architecture, np.random.default_rng(0)
    frames = rng.integers(256, size=(11, 1, *architecture.frame_shape), dtype=np.uint8)
    sizes = len(architecture.spec.inputs), architecture.state_size
    seen = PolicyInput(frames, *(rng.random((11, size), np.float32) for size in sizes))
    ours = Policy(architecture)
    monkeypatch.setattr(passes, "library", lambda: None)
    theirs = Policy(architecture)
    monkeypatch.undo()
    for seed in range(2):
        network = build_network(architecture, seed)
        network.encoder.calibrate(torch.from_numpy(frames))
        together = np.hstack(ours.load(export(network))(seen))
        assert together == pytest.approx(np.hstack(theirs.load(export(network))(seen)), abs=1e-4)
        for rows in (slice(0, 1), slice(3, 11), slice(7, 10)):
            assert np.array_equal(np.hstack(ours(PolicyInput(*(x[rows] for x in seen)))), together[rows])


def test_a_weight_that_is_not_a_number_shows_in_the_loss(monkeypatch):
    blueprint, rng = planned("basic", replay=2000, pixels="unit"), np.random.default_rng(0)
    learner, _ = learners(blueprint, monkeypatch)
    learner.network.encoder.convolutions[0].weight.data[0, 0, 0, 0] = np.nan
    assert learner.differentiate(noise_in(blueprint, rng).sample(rng), 0).losses.isnan().all()


def test_an_action_that_does_not_exist_never_reaches_the_kernels(monkeypatch):
    blueprint, rng = planned("basic", replay=2000), np.random.default_rng(0)
    batch = noise_in(blueprint, rng).sample(rng)
    batch.actions[0, 0] = -1
    with pytest.raises(doomq.RunError, match="an action that this agent does not have"):
        learners(blueprint, monkeypatch)[0].differentiate(batch, 0)
