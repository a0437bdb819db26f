"""Studies on a real Ray. Every head starts inside `private_head`, in an `offline` test, so nothing leaves."""

import asyncio
import contextlib
import json
import os
import re
import subprocess
import sys
from pathlib import Path
from unittest import mock

import psutil
import pytest
from helpers import CLEAN_CFG, DOOMQ, IDEA, doomq_json, outcome, wait_until, write_study

from doomq import loopback
from doomq.store.folder import RunFolder
from doomq.study.design import plan_jobs, read_study
from doomq.study.ray_head import private_head
from doomq.study.stored import unpack
from doomq.study.sweep import sweep

NODE = {"num_cpus": 1, "memory": 4 << 30, "object_store_memory": 200 << 20, "node_ip_address": "127.0.0.1"}


def offline(test):
    """Runs the test in a network with only loopback, where the system allows one."""
    if os.environ.get("DOOMQ_TEST_OFFLINE") or not loopback.is_possible():
        return test

    def confined(tmp_path):
        command = [*loopback.PREFIX, sys.executable, "-m", "pytest", "-q", f"{__file__}::{test.__name__}"]
        done = subprocess.run(
            [*command, "--basetemp", tmp_path],
            env=os.environ | {"DOOMQ_TEST_OFFLINE": "1"},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0 and "1 passed" in done.stdout, done.stdout + done.stderr

    return confined


@pytest.fixture
def cluster(monkeypatch):
    """Its head takes no runs, so each is on a node that the test adds."""
    monkeypatch.setenv("RAY_health_check_period_ms", "500")
    from ray.cluster_utils import Cluster

    with private_head():
        cluster = Cluster(initialize_head=True, head_node_args=NODE | {"num_cpus": 0, "include_dashboard": False})
        yield cluster
        cluster.shutdown()


def requests_of_a_head():
    """The addresses that a head's module for usage statistics turns to as it starts. The transport is mocked."""
    from ray._common.usage import usage_lib
    from ray.dashboard.modules.usage_stats.usage_stats_head import UsageStatsHead

    head = UsageStatsHead(mock.Mock(http_host="127.0.0.1", http_port=0))
    with (
        mock.patch("requests.Session.send") as send,
        mock.patch.object(UsageStatsHead, "gcs_client"),
        mock.patch.object(usage_lib, "is_ray_init_cluster", return_value=False),
    ):
        asyncio.run(head.run())
    return [call.args[0].url for call in send.call_args_list]


@pytest.mark.parametrize(("variable", "host"), [("HOME", "169.254"), ("RAY_USAGE_STATS_REPORT_URL", "usage-stats")])
def test_a_head_asks_no_cloud_where_it_is_and_reports_to_nobody(variable, host, tmp_path, monkeypatch):
    with private_head(), monkeypatch.context() as unguarded:
        assert requests_of_a_head() == []
        unguarded.setenv("HOME", str(tmp_path)) if variable == "HOME" else unguarded.delenv(variable)
        assert host in requests_of_a_head()[0]


def test_the_head_of_the_manual_sends_nothing(tmp_path, monkeypatch):
    manual = (Path(__file__).parent.parent / "docs/studies.md").read_text()
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")  # as --disable-usage-stats does
    monkeypatch.setenv(*re.search(r"^(\w+)=(\S+) ray start --head --disable-usage-stats", manual, re.M).groups())
    subprocess.run(re.search(r"^echo .*", manual, re.M)[0], shell=True, check=True)
    assert requests_of_a_head() == []


@pytest.mark.parametrize(("address", "variable"), [("local", ""), ("auto", "local")])
def test_the_head_that_a_sweep_starts_is_private_though_ray_was_imported(address, variable, tmp_path, monkeypatch):
    from ray._private import ray_constants

    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("RAY_ADDRESS", variable)
    monkeypatch.setattr(ray_constants, "ENABLE_RAY_CLUSTER", True)
    seen = []
    monkeypatch.setattr(
        "doomq.study.cluster.run_on_ray",
        lambda *_: seen.append((requests_of_a_head(), ray_constants.ENABLE_RAY_CLUSTER)),
    )
    sweep(write_study(tmp_path), ray=address)
    assert seen == [([], False)] and os.environ["HOME"] == str(tmp_path) and ray_constants.ENABLE_RAY_CLUSTER


@offline
def test_a_local_head_listens_on_loopback_alone_though_ray_was_imported(tmp_path):
    import ray

    listening = set()

    def listeners(*_):
        for process in psutil.Process().children(recursive=True):
            with contextlib.suppress(psutil.Error):
                listening.update(own.laddr.ip for own in process.net_connections() if own.status == "LISTEN")
        return ray.is_initialized()

    with mock.patch("doomq.study.sweep._ticker", return_value=listeners):
        assert sweep(write_study(tmp_path), ray="local").runs[0]["status"] == "finished"
    assert listening and all(address.removeprefix("::ffff:") in ("127.0.0.1", "::1") for address in listening)


@offline
def test_rays_tests_have_no_way_out():
    if not loopback.is_possible():
        pytest.skip("this system allows no network namespace")
    assert [name for name, link in psutil.net_if_stats().items() if link.isup] == ["lo"]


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


@offline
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


@offline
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
