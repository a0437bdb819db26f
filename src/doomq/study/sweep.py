"""Running a study: plan it all, skip what is done, hand out the rest, and leave a report."""

import contextlib
import functools
import logging
import os
import sys
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from doomq.errors import InputError
from doomq.evaluation.evaluate import watch
from doomq.files import user_path
from doomq.interrupts import Interrupted, Interrupts
from doomq.progress import Progress
from doomq.recipe.loading import parse_overrides
from doomq.store.folder import RunFolder, claim_folder, exclusive, slug
from doomq.study.design import Job, find_study, plan_jobs, read_study
from doomq.study.job import check_code, is_finished, prepare, standing
from doomq.study.local import pool_size, run_locally
from doomq.study.ray_head import private_head
from doomq.study.stored import match_folder, write_index
from doomq.training.course import at_no_risk, leave_report
from doomq.training.plan import check_memory, checked_device, describe, warnings_for

log = logging.getLogger("doomq")


def sweep(
    source: str,
    out: Path | None,
    overrides: Sequence[str],
    picks: Sequence[str],
    jobs_at_once: int | None,
    ray_address: str | None,
    dry_run: bool,
    device: str = "auto",
) -> dict[str, Any]:
    device = checked_device(device)
    if ray_address and jobs_at_once is not None:
        raise InputError("give --jobs or --ray, not both")
    if ray_address and not find_spec("ray"):
        raise InputError("--ray needs doomq's `ray` extra, which is not installed")
    if ray_address == "auto":
        ray_address = os.environ.get("RAY_ADDRESS") or ray_address
    if ray_address and "://" in ray_address:
        raise InputError(
            f"{ray_address} is for Ray Client, which cannot carry runs' folders; start the sweep on a node"
        )
    path = find_study(source)
    study = read_study(path, parse_overrides(overrides))
    only: dict[str, list[Any]] = {}
    for pick in picks:
        ((key, value),) = parse_overrides([pick]).items()
        only.setdefault(key, []).append(value)
    root = user_path(out) if out else Path("studies", slug(path.stem))
    jobs = [replace(job, device=device) for job in match_folder(root, plan_jobs(path, study, only))]
    for warning in dict.fromkeys(warning for job in jobs for warning in warnings_for(job.blueprint)):
        log.warning("%s", warning)
    if dry_run:
        return _listing(root, jobs)

    for job in [] if ray_address else jobs:
        check_memory(job.blueprint)
    size = 0 if ray_address else pool_size(jobs, jobs_at_once)
    claim_folder(root, path.stem)
    with exclusive(root, "study"):
        write_index(root, path.stem, study.about, jobs)
        unfinished = [job for job in jobs if not is_finished(job, RunFolder(root / job.name))]
        for job in unfinished:
            prepare(job, RunFolder(root / job.name))
        try:
            with Interrupts() as interrupts, Progress(visible=True) as progress:
                tick = _ticker(root, jobs, progress, interrupts)
                if unfinished and ray_address:
                    _run_on_ray(unfinished, root, ray_address, tick)
                elif unfinished:
                    run_locally(unfinished, root, size, tick)
        except Interrupted as stop:
            raise Interrupted(stop.number, "stopped; run the same command again to carry on") from None
        _leave_report(root, jobs)
    return _listing(root, jobs)


def _run_on_ray(jobs: Sequence[Job], root: Path, address: str, tick: Callable[[], None]) -> None:
    # Ray prints its news of lost nodes, and starts a head of its own for "local".
    with contextlib.redirect_stdout(sys.stderr), private_head() if address == "local" else contextlib.nullcontext():
        from doomq.study.cluster import run_on_ray

        run_on_ray(jobs, root, address, tick)


def table(listing: dict[str, Any]) -> str:
    lines = [f"{'status':12}{'updates':>11}{'memory':>9}  run"]
    for run in listing["runs"]:
        lines.append(f"{run['status']:12}{run['updates']:>11,}{run['memory_bytes'] / 1e9:>6.1f} GB  {run['run']}")
        lines += [f"  {run['error']}"] if run["error"] else []
    return "\n".join([*lines, f"runs: {len(listing['runs'])}"])


def _listing(root: Path, jobs: Sequence[Job]) -> dict[str, Any]:
    runs = []
    for job in jobs:
        folder = RunFolder(root / job.name)
        status, _, error = standing(job, folder)
        state = {"seed": job.seed, "status": status, "error": error}
        runs.append({"run": str(folder.path), "cell": job.cell, **describe(job.blueprint), **state})
    return {"study": str(root), "runs": runs}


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
    finished.sort(key=lambda pair: pair[1].info()["eval"]["mean"]["return"])
    for job, best in {job.cell["scenario"]: (job, folder) for job, folder in finished}.values():
        if not best.video.exists():
            at_no_risk("video", functools.partial(_film, job, best))
    leave_report(RunFolder(root))


def _film(job: Job, folder: RunFolder) -> None:
    check_code(job, folder)
    watch(folder.path, 0, folder.video, small=True, trust_code=bool(job.blueprint.recipe.parts))
