"""What a GPU needs of the learner. All but the cases marked `cuda` also run on the CPU."""

import numpy as np
import pytest
import torch
from helpers import SMALL, TOY_LAYOUT, outcome, some_batch, toy_learner, toy_recipe
from torch.utils._python_dispatch import TorchDispatchMode

import doomq
from doomq.learning.frames import DeviceFrames
from doomq.learning.learner import Learner
from doomq.network.model import build_network

cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
AGENTS = {
    "c51m": {"head": "categorical", "multi_step": 2, "burn_in": 1, "dropout": 0.5, "double_q": True, "dueling": True},
    "fast": {"head": "gaussian", "trace": 0.8, "target": "none", "pixels": "whitened", "mirror": True},
    "rainbow": {"head": "categorical", "noisy": True, "prioritized": True, "target": "soft"},
}


@pytest.mark.parametrize(("device", "precision"), [("cpu", "bf16"), pytest.param("cuda", "auto", marks=cuda)])
def test_other_devices_and_precisions_agree_with_fp32(device, precision):
    settings = {"memory": 8, "sequence": 3, "head": "categorical", "multi_step": 2, "gradient_norm": 1}
    recipe = toy_recipe(**settings, precision=precision)
    other, plain = Learner(build_network(recipe, TOY_LAYOUT), torch.device(device)), toy_learner(toy_recipe(**settings))
    for _ in range(3):
        losses = [learner.update(some_batch(recipe), 1e-3, 0).loss.item() for learner in (other, plain)]
        assert losses[0] == pytest.approx(losses[1], rel=0.01)


class Operations(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.seen = set()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        self.seen.add(operation)
        return operation(*args, **kwargs or {})


def waits(action):
    """The operations whose result the host would have to wait for."""
    with Operations() as operations:
        action()
    return [op for op in operations.seen if torch.Tag.data_dependent_output in op.tags or "nonzero" in str(op)]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=cuda)])
@pytest.mark.parametrize("agent", AGENTS)
def test_an_update_reads_no_number_back(agent, device):
    recipe = toy_recipe(**AGENTS[agent], memory=8, sequence=3, gradient_norm=1)
    learner, batch = Learner(build_network(recipe, TOY_LAYOUT), torch.device(device)), some_batch(recipe)
    assert waits(lambda: learner.update(batch, 1e-3, 0).loss.item())
    assert waits(lambda: learner.update(batch, 1e-3, 0)) == []


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=cuda)])
def test_frames_on_a_device_are_indexed_as_an_array_is(device):
    rng, shape = np.random.default_rng(0), (3, 5, 2, 4, 3)
    array, frames = np.zeros(shape, np.uint8), DeviceFrames(shape, torch.device(device))
    for player in range(3):
        slots, new = np.array([3, 4, 0]), rng.integers(256, size=(3, *shape[2:]), dtype=np.uint8)
        array[player, slots] = frames[player, slots] = new
    where = rng.integers(3, size=(6, 1)), rng.integers(5, size=(4, 6, 2))
    assert np.array_equal(frames[where].cpu(), array[where])


def test_where_the_frames_are_kept_does_not_change_a_run(small_run, tmp_path, monkeypatch):
    monkeypatch.setattr("doomq.run.trainer.frames_on", lambda device, shape: DeviceFrames(shape, device))
    run = doomq.train("basic", settings=SMALL, steps=600, seed=3, out=tmp_path / "run", progress=False, report=False)
    assert outcome(run.run) == outcome(small_run.run)
