"""An update that is replayed on a CPU is the update that was recorded."""

import sys

import numpy as np
import pytest
import torch
from helpers import planned
from test_compiled import noise_in

from doomq.learning.learner import Learner
from doomq.network.graph import TAPE_CEILING, Graph
from doomq.network.model import build_network, export
from doomq.network.tape import Tape
from doomq.teacher.loss import TeacherLoss

CPU = torch.device("cpu")


def learnt(blueprint):
    rng = np.random.default_rng(0)
    learner, replay = Learner(build_network(blueprint.architecture), blueprint.learner, CPU), noise_in(blueprint, rng)
    advice = TeacherLoss(blueprint.architecture.spec.sizes)
    if blueprint.env.teacher:
        learner.add_loss("teacher", advice)
    losses = []
    for seed, weight in enumerate([1, 0.5, 0, 0]):
        advice.weight.fill_(weight)
        learner.set_support(-1 - seed, 2)
        losses.append(learner.update(replay.sample(rng, 0.5), 1e-3, seed).losses.tolist())
        learner.move_target(0.5)
    return losses, {name: array.tobytes() for name, array in export(learner.network).items()}


@pytest.mark.parametrize(
    ("scenario", "recipe", "settings", "recordings"),
    [
        ("defend_the_center", "fast", {"target": "soft"}, 1),
        ("defend_the_center", "fast", {"precision": "bf16"}, 1),
        ("cig", "fast", {"target": "soft"}, 2),  # the second once the advice has faded
        ("basic", "c51m", {}, 1),
        ("basic", "rainbow", {}, 1),
        ("basic", "schulze", {}, 1),
        ("deathmatch", "arnold", {"dense": 16, "memory": 16}, 1),
        ("basic", "aitchison_code", {"convolutions": [[4, 3, 2, 2]], "dense": 16}, 1),
        ("basic", "aitchison", {"dense": 16}, 0),  # its FFT is partly NumPy's
    ],
)
def test_replayed_updates_equal_plain_ones_to_the_bit(scenario, recipe, settings, recordings, monkeypatch):
    blueprint, replay, tapes = planned(scenario, recipe, batch=2, replay=2000, **settings), Tape.replay, set()
    monkeypatch.setattr(Tape, "replay", lambda tape: tapes.add(tape) or replay(tape))
    replayed = learnt(blueprint)
    monkeypatch.setattr("doomq.learning.learner._WORTH_A_TAPE", 0)
    assert learnt(blueprint) == replayed
    assert len(tapes) == recordings


def test_a_newer_torch_learns_the_same_without_the_tapes_private_names(monkeypatch):
    blueprint = planned("basic", "c51m", batch=2, replay=2000)
    replayed = learnt(blueprint)
    monkeypatch.setattr(torch, "__version__", type(torch.__version__)(f"{TAPE_CEILING}.0+cpu"))
    monkeypatch.setitem(sys.modules, "doomq.network.tape", None)  # importing it now fails
    assert learnt(blueprint) == replayed


def test_a_branch_on_a_number_is_recorded_again_only_when_it_goes_the_other_way():
    calls = []

    def fold(inputs, _):
        calls.append(x := inputs["x"])
        return 2 * x if x.sum() > 0 else -x

    graph = Graph(fold, CPU)
    assert [graph({"x": np.array([x])}, 0).item() for x in (1, 2, -3, -4, 5)] == [2, 4, 3, 4, 10]
    assert len(calls) == 3
