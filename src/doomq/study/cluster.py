"""A study's runs on Ray. Ray schedules and retries; we only carry run folders to the nodes and back."""

import logging
import tempfile
from collections.abc import Callable, Sequence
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
from doomq.study.parcel import Parcel, pack, unpack
from doomq.training.plan import memory_needed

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

        complete(job, path, send_home)
        send_home()


def run_on_ray(jobs: Sequence[Job], root: Path, address: str, tick: Callable[[], None]) -> None:
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, ValueError) as error:
        raise InputError(f"no Ray cluster answers at {address}: {error}") from None
    try:
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        keeper = ray.remote(Keeper).options(num_cpus=0, scheduling_strategy=here).remote(root.resolve())
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        needs = [_resources(job, nodes) for job in jobs]
        task = ray.remote(max_retries=RETRIES, max_calls=1)(_run)
        pending = {
            task.options(**need).remote(job, keeper, need["num_cpus"]): job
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
    memory = memory_needed(job.blueprint)
    fitting = [node for node in nodes if node.get("CPU", 0) >= 1 and node.get("memory", 0) >= memory]
    if not fitting:  # Ray would wait for ever
        raise InputError(f"no node of the cluster has a CPU and the {memory / 1e9:.1f} GB that {job.name} needs")
    gpus = int(job.device != "cpu" and any(node.get("GPU", 0) >= 1 for node in fitting))
    # One core gives the most runs an hour; a GPU needs more to keep it fed.
    cpus = int(min(4, *(node["CPU"] for node in fitting if node.get("GPU", 0) >= 1))) if gpus else 1
    return {"num_cpus": cpus, "num_gpus": gpus, "memory": memory}
