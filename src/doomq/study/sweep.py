"""Running a study: plan it all, skip what is done, hand out the rest, and leave a report."""

import contextlib
import functools
import logging
import os
import sys
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from doomq.arguments import whole
from doomq.errors import InputError
from doomq.evaluation.watch import Showing, watch
from doomq.files import user_path
from doomq.interrupts import Interrupted, Interrupts
from doomq.progress import Progress
from doomq.store.folder import RunFolder, claim_folder, exclusive, slug
from doomq.study.design import Job, StudyFile, find_study, plan_jobs, read_study
from doomq.study.job import check_code, is_finished, prepare, standing
from doomq.study.local import pool_size, run_locally
from doomq.study.ray_head import private_head
from doomq.study.stored import match_folder, write_index
from doomq.training.plan import check_memory, checked_device, describe, warnings_for
from doomq.training.run import at_no_risk, leave_report

log = logging.getLogger("doomq")


@dataclass(frozen=True)
class Study:
    """The fields are those of `doomq sweep --json`; it also serves as its folder's path."""

    study: Path
    runs: list[dict[str, Any]]

    def __fspath__(self) -> str:
        return str(self.study)


def sweep(
    study: str | Path,
    *,
    out: str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
    only: Mapping[str, Any] | None = None,
    jobs: int | None = None,
    ray: str | None = None,
    device: str = "auto",
    dry_run: bool = False,
    progress: bool = True,
) -> Study:
    """Run a study, or finish or grow it. A run that fails stops no other, and has its `status` and `error`."""
    at_once, ray_address = None if jobs is None else whole("jobs", jobs, 1, 10**6), ray
    for name, given in {"settings": settings, "only": only}.items():
        if not isinstance(given, Mapping | None):
            raise InputError(f"{name} must be a dict, not {given!r}")
    device = checked_device(device)
    if ray_address and at_once is not None:
        raise InputError("give --jobs or --ray, not both")
    if ray_address and not find_spec("ray"):
        raise InputError("--ray needs doomq's `ray` extra, which is not installed")
    if ray_address == "auto":
        ray_address = os.environ.get("RAY_ADDRESS") or ray_address
    if ray_address and "://" in ray_address:
        raise InputError(
            f"{ray_address} is for Ray Client, which cannot carry runs' folders; start the sweep on a node"
        )
    path = find_study(study)
    design = read_study(path, settings or {})
    root = user_path(out) if out else Path("studies", slug(path.stem))
    picks = {key: list(value) if isinstance(value, list | tuple) else [value] for key, value in (only or {}).items()}
    planned = [replace(job, device=device) for job in match_folder(root, design, plan_jobs(path, design, picks))]
    return _run(root, path.stem, design, planned, at_once, ray_address, dry_run, progress)


def _run(
    root: Path,
    name: str,
    design: StudyFile,
    jobs: list[Job],
    at_once: int | None,
    ray_address: str | None,
    dry_run: bool,
    visible: bool,
) -> Study:
    for warning in dict.fromkeys(warning for job in jobs for warning in warnings_for(job.blueprint)):
        log.warning("%s", warning)
    if dry_run:
        return _listing(root, jobs)

    for job in [] if ray_address else jobs:
        check_memory(job.blueprint)
    size = 0 if ray_address else pool_size(jobs, at_once)
    claim_folder(root, name)
    with exclusive(root, "study"):
        write_index(root, name, design, jobs)
        unfinished = [job for job in jobs if not is_finished(job, RunFolder(root / job.name))]
        for job in unfinished:
            prepare(job, RunFolder(root / job.name))
        try:
            with Interrupts() as interrupts, Progress(visible) as progress:
                tick = _ticker(root, jobs, progress, interrupts)
                if unfinished and ray_address:
                    _run_on_ray(unfinished, root, ray_address, tick)
                elif unfinished:
                    run_locally(unfinished, root, size, tick)
        except Interrupted as stop:
            raise Interrupted(stop.number, "stopped; run the same command again to carry on") from None
        _leave_report(root, jobs)
    for job in (job for job in jobs if not is_finished(job, RunFolder(root / job.name))):
        log.warning("%s failed: %s", root / job.name, standing(job, RunFolder(root / job.name)).error)
    return _listing(root, jobs)


def _run_on_ray(jobs: Sequence[Job], root: Path, address: str, tick: Callable[[], None]) -> None:
    # Ray prints its news of lost nodes, and starts a head of its own for "local".
    with contextlib.redirect_stdout(sys.stderr), private_head() if address == "local" else contextlib.nullcontext():
        from doomq.study.cluster import run_on_ray

        run_on_ray(jobs, root, address, tick)


def describe_runs(runs: list[dict[str, Any]]) -> str:
    lines = [f"{'status':12}{'updates':>11}{'memory':>9}  run"]
    for run in runs:
        lines.append(f"{run['status']:12}{run['updates']:>11,}{run['memory_bytes'] / 1e9:>6.1f} GB  {run['run']}")
        lines += [f"  {run['error']}"] if run["error"] else []
    return "\n".join([*lines, f"runs: {len(runs)}"])


def _listing(root: Path, jobs: Sequence[Job]) -> Study:
    runs = []
    for job in jobs:
        folder = RunFolder(root / job.name)
        status, _, error = standing(job, folder)
        state = {"seed": job.seed, "status": status, "error": error}
        state |= {"aids": folder.info().get("aids")} if status == "finished" else {}  # those that it really used
        runs.append({"run": str(folder.path), "cell": job.cell, **describe(job.blueprint), **state})
    return Study(root, runs)


def _ticker(root: Path, jobs: Sequence[Job], progress: Progress, interrupts: Interrupts) -> Callable[[], None]:
    total, due = sum(job.blueprint.recipe.steps for job in jobs), 0.0

    def tick() -> None:
        nonlocal due
        interrupts.check()
        if time.monotonic() < due:
            return
        due = time.monotonic() + 2
        standings = [standing(job, RunFolder(root / job.name)) for job in jobs]
        statuses, steps = Counter(run.status for run in standings), sum(run.steps for run in standings)
        counts = ", ".join(f"{count} {name}" for name, count in sorted(statuses.items()))
        progress.show(steps, total, f"{counts}; {steps:,}/{total:,} steps saved")

    return tick


def _leave_report(root: Path, jobs: Sequence[Job]) -> None:
    finished = [(job, folder) for job in jobs if is_finished(job, folder := RunFolder(root / job.name))]
    finished.sort(key=lambda pair: pair[1].info()["eval"]["mean"][pair[0].blueprint.env.measure])
    for job, best in {job.cell["scenario"]: (job, folder) for job, folder in finished}.values():
        if not best.video.exists():
            at_no_risk("video", functools.partial(_film, job, best))
    leave_report(RunFolder(root))


def _film(job: Job, folder: RunFolder) -> None:
    check_code(job, folder)
    watch(folder.path, 0, Showing(folder.video, small=True), trust_code=bool(job.blueprint.recipe.parts))
