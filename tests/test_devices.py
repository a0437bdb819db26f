"""What a GPU needs of the learner and the workers. All but the cases marked `cuda` run on the CPU."""

import itertools

import numpy as np
import pytest
import torch
from helpers import SMALL, break_off, outcome, some_batch, toy_learner, toy_recipe
from torch.utils._python_dispatch import TorchDispatchMode

import doomq
from doomq.experience import PolicyInput
from doomq.learning.frames import DeviceFrames
from doomq.machine import allowed_cores
from doomq.network.model import export
from doomq.policy.batched import BatchedPolicy
from doomq.policy.fast import Policy
from doomq.store.folder import RunFolder
from doomq.training.plan import CorePlan
from doomq.workers.pool import Worker

cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
on_each_device = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=cuda)])
AGENTS = {
    "c51m": {"head": "categorical", "multi_step": 2, "burn_in": 1, "dropout": 0.5, "double_q": True, "dueling": True},
    "fast": {"head": "gaussian", "trace": 0.8, "target": "none", "pixels": "whitened", "mirror": True},
    "rainbow": {"head": "categorical", "noisy": True, "prioritized": True, "target": "soft"},
}


@pytest.mark.parametrize(
    ("device", "precision", "error"),
    [
        ("cpu", "bf16", 0.01),
        pytest.param("cuda", "auto", 0.01, marks=cuda),
        pytest.param("cuda", "fp32", 1e-5, marks=cuda),
    ],
)
def test_other_devices_and_precisions_agree_with_fp32(device, precision, error):
    settings = {"memory": 8, "sequence": 3, "head": "categorical", "multi_step": 2, "gradient_norm": 1}
    recipe = toy_recipe(**settings, precision=precision)
    learners = toy_learner(recipe, device), toy_learner(toy_recipe(**settings))
    batches = [some_batch(recipe, seed) for seed in range(3)]
    losses = [[learner.update(batch, 1e-3, 0).losses for batch in batches] for learner in learners]
    assert torch.cat(losses[0]).tolist() == pytest.approx(torch.cat(losses[1]).tolist(), rel=error)


@on_each_device
@pytest.mark.parametrize(("pixels", "rounded"), [("whitened", False), ("unit", True)])
def test_whitened_pixels_are_not_rounded_by_default(device, pixels, rounded, monkeypatch):
    """In bf16, `large` played no better than at random."""
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": True})
    learner = toy_learner(toy_recipe(pixels=pixels, memory=8, sequence=3, precision="auto"), device)
    assert learner.bf16 == learner._graph._tf32 == rounded
    assert BatchedPolicy(learner.network, some_input(4, 0))._graph._tf32 == rounded


@on_each_device
@pytest.mark.parametrize("agent", ["c51m", "rainbow"])
def test_an_updates_chances_follow_its_seed_alone(agent, device):
    recipe = toy_recipe(**AGENTS[agent], memory=8, sequence=3)
    learner, batch = toy_learner(recipe, device), some_batch(recipe)
    first, other, again = (learner.differentiate(batch, seed).gradients[0].tolist() for seed in (1, 2, 1))
    assert first == again != other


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


@on_each_device
@pytest.mark.parametrize("agent", AGENTS)
def test_an_update_reads_no_number_back(agent, device):
    recipe = toy_recipe(**AGENTS[agent], memory=8, sequence=3, gradient_norm=1)
    learner, batch = toy_learner(recipe, device), some_batch(recipe)
    assert waits(lambda: learner.update(batch, 1e-3, 0).losses.item())
    assert waits(lambda: learner.update(batch, 1e-3, 0)) == []


@on_each_device
def test_frames_on_a_device_are_indexed_as_an_array_is(device):
    rng, shape = np.random.default_rng(0), (3, 5, 2, 4, 3)
    array, frames = np.zeros(shape, np.uint8), DeviceFrames(shape, torch.device(device))
    for player in range(3):
        slots, new = np.array([3, 4, 0]), rng.integers(256, size=(3, *shape[2:]), dtype=np.uint8)
        array[player, slots] = frames[player, slots] = new
    where = rng.integers(3, size=(6, 1)), rng.integers(5, size=(4, 6, 2))
    assert np.array_equal(frames[where].cpu(), array[where])


@on_each_device
def test_where_the_frames_are_kept_does_not_change_a_run(device, monkeypatch):
    monkeypatch.setattr("doomq.training.loop.frames_on", lambda device, shape: DeviceFrames(shape, device))
    on_device = outcome(train_small("on device", device))
    monkeypatch.setattr("doomq.training.loop.frames_on", lambda device, shape: None)
    assert outcome(train_small("in memory", device)) == on_device


def train_small(out, device, **settings):
    options = {"steps": 400, "out": out, "device": device, "progress": False, "report": False}
    return doomq.train("basic", settings=SMALL | settings, **options).run


def some_input(players, seed):
    rng = np.random.default_rng(seed)
    frames = rng.integers(256, size=(players, 1, 1, 8, 1), dtype=np.uint8)
    return PolicyInput(frames, np.zeros((players, 0), np.float32), rng.random((players, 16), np.float32))


@on_each_device
def test_the_device_acts_as_a_worker_would_with_the_weights_that_it_last_caught_up_with(device):
    recipe = toy_recipe(**AGENTS["fast"], memory=8, players=4)
    learner, seen = toy_learner(recipe, device), some_input(4, 0)
    policy = BatchedPolicy(learner.network, seen)
    for _ in range(2):
        learner.update(some_batch(recipe), 0.1, 0)
        policy.catch_up()
        worker = Policy(learner.network.architecture).load(export(learner.network))
        learner.update(some_batch(recipe), 0.1, 0)
        assert np.hstack(policy(0, np.arange(4))) == pytest.approx(
            np.hstack(worker(seen)), abs=1e-4 if device == "cpu" else 1e-2
        )  # TF32


@on_each_device
@pytest.mark.parametrize("agent", ["c51m", "rainbow"])
def test_an_answer_follows_its_seed_and_not_who_else_asked(agent, device):
    network = toy_learner(toy_recipe(**AGENTS[agent], memory=8, sequence=3, players=4), device).network
    seen, answers = some_input(4, 0), []
    policy = BatchedPolicy(network, seen)
    for company, seed in [(1, 1), (2, 1), (1, 2)]:
        for whole, part in zip(seen, some_input(2, company), strict=True):
            whole[:2] = part
        answers.append(np.hstack(policy(seed, np.arange(4)))[2:].tolist())
    assert answers[0] == answers[1] != answers[2]


@pytest.fixture
def acting_on_the_device(monkeypatch):
    """With two workers, on any machine."""
    monkeypatch.setattr("doomq.training.sampler.acts_on_device", lambda network: True)
    monkeypatch.setattr(
        "doomq.training.launch.share_cores", lambda blueprint, cores, on_gpu: CorePlan(cores[:1], [1, 1])
    )
    monkeypatch.setattr("doomq.machine.allowed_cores", lambda: (allowed_cores() * 2)[:2])


def kill_workers_when_told(monkeypatch, chosen):
    """`chosen` takes the count of answers so far."""
    tell, count = Worker.tell, itertools.count()

    def kill_and_tell(worker, message):
        if message is None and chosen(next(count)):
            worker._process.kill()
        tell(worker, message)

    monkeypatch.setattr(Worker, "tell", kill_and_tell)


@on_each_device
def test_a_run_that_acts_on_the_device_survives_and_resumes_to_the_same_end(
    device, acting_on_the_device, monkeypatch, caplog
):
    settings = {"head": "categorical", "trace": 0, "dropout": 0.5, "precision": "auto", "checkpoint_seconds": 0}
    unbroken = outcome(train_small("unbroken", device, **settings))
    kill_workers_when_told(monkeypatch, lambda count: count == 167)
    break_off(monkeypatch, 300, "basic", settings=SMALL | settings, steps=400, out="broken", device=device)
    assert "a worker process died" in caplog.text
    assert outcome(doomq.resume("broken", progress=False, report=False).run) == unbroken


def test_a_worker_that_always_dies_in_mid_chunk_ends_the_run(acting_on_the_device, monkeypatch):
    kill_workers_when_told(monkeypatch, lambda count: count > 0)
    with pytest.raises(doomq.RunError, match="died 3 times over the same job"):
        train_small("run", "cpu")


def test_a_run_that_acts_on_the_device_plays_as_one_whose_workers_act(acting_on_the_device, monkeypatch):
    def episodes(out):
        rows = RunFolder(train_small(out, "cpu", epsilon_until=0, epsilon_end=0.3)).read_metrics()
        return [row for row in rows if row["kind"] == "episode"]

    batched = episodes("batched")
    monkeypatch.setattr("doomq.training.sampler.acts_on_device", lambda network: False)
    assert episodes("apart") == batched != []
