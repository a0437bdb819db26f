"""What this machine lets us use, and how to use it well."""

import contextlib
import ctypes
import math
import os
import platform
import re
import sys
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import psutil
from filelock import FileLock, Timeout

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def allowed_cores(root: Path = Path("/")) -> list[int]:
    """Those of our affinity, and no more than a container's quota pays for."""
    cores = _affinity()
    quotas = [*_limits(root, "cpu.max"), *_limits(root, "cpu.cfs_quota_us", "cpu.cfs_period_us", under="cpu")]
    count = min([len(cores), *(math.ceil(quota / period) for quota, period in quotas if quota > 0)])
    first = zlib.crc32(platform.node().encode()) % (len(cores) - count + 1)  # containers on one host spread out
    return cores[first : first + count]


def _affinity() -> list[int]:
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def pin(cores: Iterable[int], thread: int = 0) -> None:
    """Keep a thread (by default the caller) on these cores, where the OS can."""
    with contextlib.suppress(AttributeError, OSError):
        os.sched_setaffinity(thread, set(cores))


@contextlib.contextmanager
def pinned(cores: Iterable[int]) -> Iterator[None]:
    before = _affinity()
    pin(cores)
    try:
        yield
    finally:
        pin(before)


@contextlib.contextmanager
def claimed_cores(count: int) -> Iterator[None]:
    """Run on cores that no other claimant on this machine holds. Ray counts CPUs, but does not say which are whose."""
    cores = allowed_cores()
    mine: list[int] = []
    with contextlib.ExitStack() as claims:
        for core in cores:
            lock = FileLock(Path(tempfile.gettempdir(), f"doomq-{os.getuid()}-core-{core}.lock"), timeout=0)
            with contextlib.suppress(Timeout):
                if len(mine) < count:
                    claims.enter_context(lock)
                    mine.append(core)
        with pinned(mine or cores[:count]):
            yield


def never_preempt_on_wake() -> None:
    """For this thread and its children. A woken engine otherwise cuts in while its waker still holds their lock."""
    with contextlib.suppress(AttributeError, OSError):
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def memory_limit(root: Path = Path("/")) -> int:
    """Bytes of memory: the machine's, or the tightest limit of our control group and its parents."""
    limits = [*_limits(root, "memory.max"), *_limits(root, "memory.limit_in_bytes", under="memory")]
    return min([psutil.virtual_memory().total, *(limit for (limit,) in limits)])


def _limits(root: Path, *files: str, under: str = "") -> list[list[int]]:
    """The numbers in these files, for our control group and each parent that sets them."""
    limits = []
    membership = root / "proc/self/cgroup"
    for line in membership.read_text().splitlines() if membership.exists() else []:
        group = Path(line.split(":", 2)[2].lstrip("/"))
        for level in (group, *group.parents):
            with contextlib.suppress(OSError, ValueError):
                folder = root / "sys/fs/cgroup" / under / level
                limits.append([int(word) for file in files for word in (folder / file).read_text().split()])
    return limits


def processor(model: bool = False) -> str:
    """`model` adds the numbers that tell its generation, which a virtual machine leaves out of the name."""
    with contextlib.suppress(OSError, KeyError):
        facts = dict(re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
        return (
            f"{facts['model name']}, family {facts['cpu family']} model {facts['model']}"
            if model
            else facts["model name"]
        )
    return platform.processor() or platform.machine()


def keep_freed_memory() -> None:
    """Have glibc reuse large blocks; otherwise every update faults its tensors' pages in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


def child_environment() -> dict[str, str]:
    """For a Python process that imports what we do, from any folder, and computes on one thread."""
    import_path = os.pathsep.join(str(Path(entry).resolve()) for entry in sys.path if entry)
    one_thread = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")
    return {**os.environ, **one_thread, "PYTHONPATH": import_path}
