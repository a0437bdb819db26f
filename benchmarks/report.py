"""The time to report Aitchison's 205 runs. Their metrics are random numbers, in a full-size run's quantities."""

import json
import random
import subprocess
import tempfile
import time
from pathlib import Path

from common import DOOMQ, record

from doomq.evaluation.play import MEASURES, summarise
from doomq.store.folder import RunFolder
from doomq.study.design import find_study, plan_jobs, read_study
from doomq.study.job import prepare
from doomq.training.session import PROGRESS_ROWS

STEPS_PER_EPISODE = 60


def made_up_run(job, folder, rng):
    def episode():
        return {"seed": 0} | {name: rng.uniform(0, 100) for name in MEASURES}

    def clocks(count):
        return [
            {"steps": at, "updates": at, "seconds": at / 50} for at in range(steps // count, steps + 1, steps // count)
        ]

    recipe, steps = job.blueprint.recipe, job.blueprint.recipe.steps
    rows = [{"kind": "episode", "steps": at, **episode()} for at in range(1, steps, STEPS_PER_EPISODE)]
    rows += [
        {"kind": "progress", **at, "loss": rng.random(), "epsilon": 0.1, "rate": 1e-4} for at in clocks(PROGRESS_ROWS)
    ]
    rows += [{"kind": "test", **at, **summarise([episode()]), "episodes": 25} for at in clocks(recipe.epochs)]
    prepare(job, folder)
    folder.metrics.write_text("".join(json.dumps(row) + "\n" for row in rows))
    folder.update_info(status="finished", **clocks(1)[0], eval=summarise([episode() for _ in range(100)]))


if __name__ == "__main__":
    path, rng = find_study("aitchison"), random.Random(0)
    jobs = plan_jobs(path, read_study(path, {}), {})
    with tempfile.TemporaryDirectory() as scratch:
        for job in jobs:
            made_up_run(job, RunFolder(Path(scratch, job.name)), rng)
        started = time.perf_counter()
        subprocess.run([*DOOMQ, "report", scratch], check=True, stdout=subprocess.DEVNULL)
        seconds, size = time.perf_counter() - started, Path(scratch, "report.html").stat().st_size
    record("report", {"runs": len(jobs), "seconds": seconds, "MB": size / 1e6})
