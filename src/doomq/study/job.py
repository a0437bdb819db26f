"""One run of a study, taken from wherever it stands to its end, extra tests included."""

import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from doomq.errors import InputError, RunError
from doomq.evaluation.evaluate import evaluate
from doomq.store.code import read_code
from doomq.store.folder import RunFolder
from doomq.store.schema import ResumableRun
from doomq.study.design import Job
from doomq.training.plan import check_memory
from doomq.training.run import carry_on
from doomq.training.session import Hooks
from doomq.training.stored import create_run, open_run


class Standing(NamedTuple):
    status: str
    steps: int = 0
    error: str | None = None


def standing(job: Job, folder: RunFolder) -> Standing:
    if not folder.exists():
        return Standing("pending")
    try:
        info = folder.info(ResumableRun)
    except InputError as damage:
        return Standing("failed", error=str(damage))
    untested = info["status"] == "finished" and missing_tests(job, info)
    status = "failed" if untested and info.get("error") else "interrupted" if untested else info["status"]
    return Standing(status, info["steps"], info.get("error"))


def is_finished(job: Job, folder: RunFolder) -> bool:
    return standing(job, folder).status == "finished"


def missing_tests(job: Job, info: dict) -> list[str]:
    return [
        name for name, options in job.tests.items() if info.get("tests", {}).get(name, {}).get("options") != options
    ]


def check_code(job: Job, folder: RunFolder) -> None:
    """A sweep runs the code that its study names, so it trusts a stored run whose code is that and nothing else."""
    if folder.recipe().parts != job.blueprint.recipe.parts or read_code(folder) != job.blueprint.code:
        raise InputError(f"{folder.path} was run with other code than the study now has; choose another --out")


def prepare(job: Job, folder: RunFolder) -> None:
    if not folder.exists():
        folder.path.mkdir(parents=True, exist_ok=True)
        create_run(folder, job.blueprint, job.seed, job.device)


def complete(job: Job, path: Path, on_save: Callable[[], None] = lambda: None) -> None:
    """Finish a prepared run, or leave the reason why not in its folder."""
    folder = RunFolder(path)
    with folder.locked():
        try:
            check_code(job, folder)
            if folder.info()["status"] != "finished":
                blueprint, checkpoint = open_run(folder, trust_code=True)
                check_memory(blueprint)
                carry_on(folder, blueprint, checkpoint, job.device, Hooks(on_save=on_save), report=False)
            for name in missing_tests(job, folder.info()):
                folder.update_info(error=None)
                result = evaluate(
                    path,
                    episodes=job.blueprint.recipe.eval_episodes,
                    trust_code=bool(job.blueprint.recipe.parts),
                    **job.tests[name],
                )
                folder.update_info(
                    tests=folder.info().get("tests", {}) | {name: {"options": job.tests[name], **result}}
                )
        except (InputError, RunError) as error:
            mark_failed(folder, str(error))


def mark_failed(folder: RunFolder, why: str) -> None:
    with contextlib.suppress(InputError, OSError):  # its run.json may be the trouble
        # A failed extra test leaves the run's own score standing.
        folder.update_info(status="finished" if folder.info()["status"] == "finished" else "failed", error=why)
