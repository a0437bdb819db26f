"""Studies on a real Ray. Every head starts inside `private_head`, so nothing leaves this machine."""

import json
import os
import subprocess
from pathlib import Path
from unittest import mock

import pytest
from helpers import CLEAN_CFG, DOOMQ, doomq_json, outcome, wait_until, write_study

from doomq.store.folder import RunFolder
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
    sweep(str(write_study(tmp_path)), None, [], [], None, address, dry_run=False)
    assert asked == [0] and os.environ["HOME"] == str(tmp_path)


def test_runs_finish_once_when_a_node_is_lost(cluster, cfg, tmp_path):
    settings = {"steps": 3000, "checkpoint_seconds": 0.2}
    study = write_study(cfg(CLEAN_CFG).parent, settings, scenarios=["mine.cfg"], seeds=[0, 1])
    doomed = cluster.add_node(**NODE)
    command = [*DOOMQ, "sweep", study, "--ray", cluster.address, "--out", tmp_path / "out", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as driver:
        try:

            def under_way():
                infos = [RunFolder(file.parent).info() for file in tmp_path.glob("out/*/run.json")]
                return any(0 < info["steps"] < 2000 for info in infos)

            wait_until(under_way, seconds=600)
            cluster.remove_node(doomed, allow_graceful=False)
            cluster.add_node(**NODE)
            runs = json.loads(driver.communicate(timeout=600)[0])["runs"]
        finally:
            driver.kill()
    assert [run["status"] for run in runs] == ["finished"] * 2
    local = doomq_json("sweep", study)["runs"]
    for there, here in zip(runs, local, strict=True):
        assert outcome(Path(there["run"])) == outcome(Path(here["run"]))
