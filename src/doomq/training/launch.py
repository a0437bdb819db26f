"""A trainer with its workers, cores and device, set up and taken down together."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from doomq import machine
from doomq.build import Blueprint
from doomq.training.plan import share_cores
from doomq.workers.pool import Pool
from doomq.workers.workspace import ready

if TYPE_CHECKING:
    from doomq.training.loop import Trainer

NVIDIA_DRIVER = Path("/dev/nvidiactl")


@contextlib.contextmanager
def launched(blueprint: Blueprint, seed: int, device_name: str) -> Iterator[tuple["Trainer", dict[str, Any]]]:
    """Gives the trainer, and the hardware that it runs on."""
    cores = machine.allowed_cores()
    plan = share_cores(blueprint, cores, on_gpu=_has_gpu(device_name))
    with Pool(blueprint.envs, blueprint.architecture, cores, plan.shares) as pool:
        from doomq.network.device import choose_device, device_name_of, repeatable
        from doomq.training.loop import Trainer

        device = choose_device(device_name)
        machine.keep_freed_memory()
        with repeatable(len(plan.learner)):
            trainer = Trainer(blueprint, seed, pool, device)
            pool.ask_all(pool.collectors, ready)
            hardware = {
                "cpu": machine.processor(),
                "cores": len(cores),
                "device": device_name_of(device),
                "precision": "bf16" if trainer.learner.bf16 else "fp32",
            }
            with machine.pinned(plan.learner):
                yield trainer, hardware


def has_room_to_spare(blueprint: Blueprint, device_name: str) -> bool:
    """Whether this machine could do much more than the recipe asks of it."""
    cores, gpu = machine.allowed_cores(), _has_gpu(device_name)
    plan = share_cores(blueprint, cores, on_gpu=gpu)
    return (
        len(cores) >= 8 and blueprint.recipe.players < len(cores)
        if gpu
        else len(cores) >= max(16, 2 * len([*plan.learner, *plan.shares]))
    )


def _has_gpu(device_name: str) -> bool:
    """Without a driver there is no need to ask torch, and the workers can start during its import."""
    if device_name == "cpu" or not NVIDIA_DRIVER.exists():
        return device_name == "cuda"
    from doomq.network.device import choose_device

    return choose_device(device_name).type == "cuda"
