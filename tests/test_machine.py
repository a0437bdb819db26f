"""Containers, other systems, other threads, and the state in which a caller has left torch."""

import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import SMALL, outcome, planned, quietly

import doomq
from doomq import machine
from doomq.training import launch, plan


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"pod/cpu.max": "150000 100000", "pod/app/cpu.max": "max 100000"}, 2),
        ({"cpu/pod/app/cpu.cfs_quota_us": "300000", "cpu/pod/app/cpu.cfs_period_us": "100000"}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_a_containers_quota_limits_the_cores(tmp_path, monkeypatch, files, cores):
    for name, text in {"../../../proc/self/cgroup": "0::/pod/app", **files}.items():
        (file := (tmp_path / "sys/fs/cgroup" / name).resolve()).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    monkeypatch.setattr(machine, "_affinity", lambda: list(range(64)))
    assert len(machine.allowed_cores(tmp_path)) == cores


def test_the_memory_estimate_counts_the_updates_tensors_and_every_worker(monkeypatch):
    buttons = ["ATTACK", "USE", "JUMP", "CROUCH", "RELOAD", "ZOOM", "SPEED", "STRAFE"]
    wide = planned("basic", buttons=buttons, joint_actions=256, atoms=1024, batch=256, sequence=8)
    assert plan.memory_needed(wide) > 4 * (4 * 9 * 256 * 256 * 1024)  # four copies of the head's output
    estimates = []
    for cores in (2, 64):
        monkeypatch.setattr(plan, "allowed_cores", lambda cores=cores: range(cores))
        estimates.append(plan.memory_needed(planned("basic")))
    assert estimates[1] - estimates[0] > 62 * 80e6


@pytest.mark.skipif(torch.cuda.is_available(), reason="torch has a GPU")
def test_a_driver_that_torch_cannot_use_is_not_planned_for(monkeypatch):
    monkeypatch.setattr(launch, "NVIDIA_DRIVER", Path(sys.executable))
    assert not launch._has_gpu("auto")


@pytest.mark.parametrize("call", ["import doomq.cli; doomq.cli.main()", "import doomq; doomq.train"])
def test_windows_gets_one_plain_sentence(call):
    code = f"import sys, typer, doomq.cli; sys.platform = 'win32'; {call}"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode and done.stderr.strip().endswith("does not run on Windows itself; install it under WSL.")


def test_a_worker_that_fails_on_import_gives_its_own_error(tmp_path, monkeypatch):
    (tmp_path / "cv2.py").write_text("raise ImportError('libGL.so.1 is missing')")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(doomq.RunError, match=r"ImportError: libGL\.so\.1 is missing"):
        doomq.evaluate("basic", episodes=1)


def small(seed=1, **options):
    return outcome(quietly("basic", settings=SMALL | {"dropout": 0.1}, steps=200, seed=seed, **options).run)


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    return [small(seed, out=tmp_path_factory.mktemp("alone")) for seed in (1, 2)]


def test_two_runs_in_threads_each_equal_their_lone_run(alone):
    together = {}
    threads = [threading.Thread(target=lambda seed=seed: together.update({seed: small(seed)})) for seed in (1, 2)]
    before = torch.get_rng_state(), torch.backends.cudnn.deterministic
    [thread.start() for thread in threads], [thread.join() for thread in threads]
    assert [together[1], together[2]] == alone
    assert torch.equal(torch.get_rng_state(), before[0]) and torch.backends.cudnn.deterministic == before[1]


def test_the_callers_types_and_torch_settings_change_nothing(alone):
    torch.set_default_dtype(torch.float64)
    try:
        with torch.inference_mode():
            assert small(np.int64(1), device=torch.device("cpu")) == alone[0]
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)
    assert planned("basic", batch=np.int8(3), crop=np.array([0.25, 0.5]), discount=np.float32(0.5)).recipe.batch == 3
    assert doomq.evaluate("basic", episodes=np.int32(1), tics=3.0, epsilon=np.float32(0))["mean"]["tics"] == 3


@pytest.mark.parametrize(
    "call",
    [
        lambda: doomq.evaluate(doomq.load("basic")),
        lambda: doomq.evaluate("basic", tics=2.5),
        lambda: doomq.evaluate("basic", seed=True),
        lambda: doomq.evaluate("basic", episodes="3"),
        lambda: doomq.train(None),
        lambda: doomq.train("basic", settings=["batch=3"]),
        lambda: doomq.train("basic", minutes="1"),
        lambda: doomq.train("basic", out="a\0b"),
        lambda: doomq.train("basic", callback="print"),
        lambda: doomq.resume("x" * 5000),
    ],
)
def test_an_argument_of_the_wrong_kind_is_an_input_error(call):
    with pytest.raises(doomq.InputError):
        call()


@pytest.mark.parametrize(
    ("recipe", "cores", "gpu", "spare"),
    [
        ("fast", 2, False, False),
        ("fast", 8, False, False),
        ("fast", 32, False, True),
        ("fast", 16, True, True),
        ("large", 16, True, False),
    ],
)
def test_a_machine_that_could_do_much_more_is_told_of_large(recipe, cores, gpu, spare, monkeypatch):
    monkeypatch.setattr("doomq.machine.allowed_cores", lambda: list(range(cores)))
    monkeypatch.setattr(launch, "_has_gpu", lambda _: gpu)
    assert launch.has_room_to_spare(planned("defend_the_center", recipe), "auto") == spare
