"""A study's runs on Ray. Ray schedules and retries; we only carry run folders to the nodes and back."""

import logging
import os
import shutil
import signal
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from doomq import machine
from doomq.errors import InputError
from doomq.store.folder import RunFolder
from doomq.study.design import Job
from doomq.study.job import complete, mark_failed
from doomq.study.stored import Parcel, pack, unpack
from doomq.training.plan import memory_needed

log = logging.getLogger("doomq")
RETRIES = 10


class Keeper:
    """Lives on the node that started the study, and holds the one true copy of each run."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._attempts: dict[str, int] = {}

    def check_out(self, name: str) -> tuple[int, Parcel]:
        self._attempts[name] = self._attempts.get(name, 0) + 1
        return self._attempts[name], pack(self._root / name)

    def check_in(self, name: str, attempt: int, parcel: Parcel) -> None:
        # A node that Ray has given up on may still be running.
        if attempt == self._attempts[name]:
            unpack(parcel, self._root / name)


def _run(job: Job, keeper: Any, cpus: int) -> None:
    attempt, parcel = ray.get(keeper.check_out.remote(job.name))
    with tempfile.TemporaryDirectory(prefix="doomq-") as scratch, machine.claimed_cores(cpus):
        path = Path(scratch)
        unpack(parcel, path)

        def send_home() -> None:
            ray.get(keeper.check_in.remote(job.name, attempt, pack(path, changing_only=True)))

        try:
            complete(job, path, send_home)
        except KeyboardInterrupt:
            # The node is being stopped, and the run's checkpoint is home. Ray retries a task whose process died,
            # and would take the exception for a cancellation.
            shutil.rmtree(scratch)
            os._exit(1)
        send_home()


def run_on_ray(jobs: Sequence[Job], root: Path, address: str, tick: Callable[[], None]) -> None:
    on_sigterm = signal.getsignal(signal.SIGTERM)
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, ValueError) as error:
        raise InputError(f"no Ray cluster answers at {address}: {error}") from None
    try:
        if signal.getsignal(signal.SIGTERM) != on_sigterm:  # Ray's handler would exit without a word
            signal.signal(signal.SIGTERM, on_sigterm)
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        keeper = ray.remote(Keeper).options(num_cpus=0, scheduling_strategy=here).remote(root.resolve())
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        needs = [_resources(job, nodes) for job in jobs]
        for need in {str(need): need for need in needs if not _fitting(need, nodes)}.values():
            wanted = f"{need['num_cpus']} CPU, {need['num_gpus']} GPU and {need['memory'] / 1e9:.1f} GB"
            log.warning("no node of the cluster has the %s that a run needs; waiting for one to join", wanted)
        task = ray.remote(max_retries=RETRIES, max_calls=1)(_run)
        pending = {
            task.options(**need).remote(
                job if need["num_gpus"] else replace(job, device="cpu"), keeper, need["num_cpus"]
            ): job
            for job, need in zip(jobs, needs, strict=True)
        }
        while pending:
            for done in ray.wait(list(pending), timeout=0.5)[0]:
                job = pending.pop(done)
                try:
                    ray.get(done)
                except RayError as error:
                    mark_failed(RunFolder(root / job.name), str(error))
            tick()
    finally:
        ray.shutdown()


def _resources(job: Job, nodes: list[dict[str, float]]) -> dict[str, Any]:
    need = {"num_cpus": 1, "num_gpus": int(job.device != "cpu"), "memory": memory_needed(job.blueprint)}
    if need["num_gpus"] and (fitting := _fitting(need, nodes)):
        # One core gives the most runs an hour; a GPU needs more to keep it fed.
        return need | {"num_cpus": int(min(4, *(node["CPU"] for node in fitting)))}
    return need | {"num_gpus": int(job.device == "cuda")}


def _fitting(need: dict[str, Any], nodes: list[dict[str, float]]) -> list[dict[str, float]]:
    wanted = {"CPU": need["num_cpus"], "GPU": need["num_gpus"], "memory": need["memory"]}
    return [node for node in nodes if all(node.get(kind, 0) >= amount for kind, amount in wanted.items())]
