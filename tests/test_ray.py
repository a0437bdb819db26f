"""Studies on a real Ray. Every head starts inside `private_head`, so nothing leaves this machine."""

import contextlib
import json
import os
import subprocess
from pathlib import Path
from unittest import mock

import psutil
import pytest
from helpers import CLEAN_CFG, DOOMQ, IDEA, doomq_json, outcome, wait_until, write_study

from doomq.store.folder import RunFolder
from doomq.study.design import plan_jobs, read_study
from doomq.study.parcel import unpack
from doomq.study.ray_head import private_head
from doomq.study.sweep import sweep

NODE = {"num_cpus": 1, "memory": 4 << 30, "object_store_memory": 200 << 20, "node_ip_address": "127.0.0.1"}


@pytest.fixture(autouse=True)
def private():
    with private_head():
        yield


@pytest.fixture
def cluster(private, monkeypatch):
    """Its head takes no runs, so each is on a node that the test adds."""
    monkeypatch.setenv("RAY_health_check_period_ms", "500")
    from ray.cluster_utils import Cluster

    cluster = Cluster(initialize_head=True, head_node_args=NODE | {"num_cpus": 0, "include_dashboard": False})
    yield cluster
    cluster.shutdown()


def requests_of_a_head():
    """What a head would ask for as it starts, with the request function mocked."""
    from ray._common.usage import usage_lib

    with mock.patch.object(usage_lib.requests, "get") as get:
        usage_lib.get_cluster_config_to_report(str(Path("~/ray_bootstrap_config.yaml").expanduser()))
    return get.call_count


def test_a_head_asks_no_cloud_where_it_is(tmp_path, monkeypatch):
    assert requests_of_a_head() == 0
    monkeypatch.setenv("HOME", str(tmp_path))
    assert requests_of_a_head() > 0


@pytest.mark.parametrize(("address", "variable"), [("local", ""), ("auto", "local")])
def test_the_head_that_a_sweep_starts_asks_none_either(address, variable, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("RAY_ADDRESS", variable)
    asked = []
    monkeypatch.setattr("doomq.study.cluster.run_on_ray", lambda *_: asked.append(requests_of_a_head()))
    sweep(write_study(tmp_path), ray=address)
    assert asked == [0] and os.environ["HOME"] == str(tmp_path)


def under_way(out, beyond=0):
    return any(beyond < RunFolder(file.parent).info()["steps"] < 2500 for file in out.glob("*/run.json"))


@contextlib.contextmanager
def sweeping(study, cluster, out):
    command = [*DOOMQ, "sweep", study, "--ray", cluster.address, "--out", out, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as driver:
        try:
            yield driver
        finally:
            driver.kill()


def test_a_sweep_waits_for_its_first_node_and_exits_143_on_sigterm(cluster, tmp_path):
    with sweeping(write_study(tmp_path, {"steps": 10**6}), cluster, tmp_path / "out") as driver:
        assert any("waiting for one to join" in line for line in driver.stderr)
        driver.terminate()
        assert "run the same command again" in driver.communicate(timeout=120)[1] and driver.returncode == 143


def test_a_run_is_given_no_gpu_that_its_node_does_not_offer(tmp_path):
    from doomq.study.cluster import _resources

    (job,) = plan_jobs(study := write_study(tmp_path), read_study(study, {}), {})
    node = {"CPU": 8, "memory": 1e11}
    assert [_resources(job, [node | {"GPU": gpus}])["num_gpus"] for gpus in (0, 1)] == [0, 1]


def test_events_come_home_into_the_file_that_tensorboard_has_open(tmp_path):
    name = "events.out.tfevents.1.doomq"
    unpack({name: b"one"}, tmp_path)
    with (tmp_path / name).open("rb") as live:
        assert live.read() == b"one"
        unpack({name: b"one two"}, tmp_path)
        assert live.read() == b" two"


def test_runs_finish_once_when_a_worker_is_stopped_and_a_node_is_lost(cluster, cfg, tmp_path):
    settings, out = (
        {"steps": 3000, "checkpoint_seconds": 0.2, "losses": "idea.py:Guess", "reward": "idea.py:Restless"},
        tmp_path / "out",
    )
    cfg(IDEA, "idea.py"), cfg("", "widths.py")
    study = write_study(cfg(CLEAN_CFG).parent, settings, scenarios=["mine.cfg"], seeds=[0, 1])
    with sweeping(study, cluster, out) as driver:
        doomed = cluster.add_node(**NODE)
        wait_until(lambda: under_way(out), seconds=600)
        ours = psutil.Process().children(recursive=True)
        engine = next(process for process in ours if process.is_running() and process.name() == "vizdoom")
        next(parent for parent in engine.parents() if parent.name().startswith("ray::")).terminate()
        wait_until(lambda: under_way(out, beyond=1200) or driver.poll() is not None, seconds=600)
        cluster.remove_node(doomed, allow_graceful=False)
        cluster.add_node(**NODE)
        runs = json.loads(driver.communicate(timeout=600)[0])["runs"]
    assert [run["status"] for run in runs] == ["finished"] * 2
    local = doomq_json("sweep", study)["runs"]
    for there, here in zip(runs, local, strict=True):
        assert outcome(Path(there["run"])) == outcome(Path(here["run"]))
