"""Taking a locked run from where it stands to its end, and what it leaves behind."""

import contextlib
import logging
import shlex
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from doomq.build import Blueprint
from doomq.bundled import bundled_scenarios
from doomq.errors import InputError, RunError
from doomq.evaluation.play import EvaluationOptions
from doomq.evaluation.watch import Showing, film
from doomq.experience import Weights
from doomq.files import canonical
from doomq.interrupts import Interrupted, Interrupts
from doomq.progress import Progress
from doomq.recipe.settings import Recipe
from doomq.store.checkpoint import Checkpoint
from doomq.store.folder import RunFolder
from doomq.training.launch import has_room_to_spare, launched
from doomq.training.plan import warnings_for
from doomq.training.session import Hooks, Session
from doomq.workers.pool import Pool

log = logging.getLogger("doomq")
_AIDS_IN_WORDS = {
    "teacher": "a teacher if it passes its trial",
    "search": "a search if reward is rare",
    "hints": "hints",
    "shaping": "shaping",
    "labels": "labels for a loss or a reward",
    "curriculum": "a curriculum",
    "demonstrations": "demonstrations",
    "sight": "sight",
}


def carry_on(
    folder: RunFolder,
    blueprint: Blueprint,
    checkpoint: Checkpoint | None,
    device: str,
    hooks: Hooks,
    report: bool,
) -> None:
    taken = checkpoint.state["stats"]["steps"] if checkpoint else 0
    if taken > blueprint.recipe.steps:
        raise InputError(f"steps is the run's total, and this run has already taken {taken:,}")
    advice = f"carry on with: doomq resume {shlex.quote(str(folder.path))}"

    def mark(status: str, error: str | None = None) -> None:
        with contextlib.suppress(OSError):  # the disk may be full
            if folder.info()["status"] != "finished":  # which it still is if nothing has been changed
                folder.update_info(status=status, error=error)

    try:
        with Interrupts() as interrupts, Progress(hooks.progress) as progress:
            progress.say(_headline(folder, blueprint, taken, device))
            for warning in warnings_for(blueprint):
                log.warning("%s", warning)
            with launched(blueprint, folder.info()["seed"], device) as (trainer, hardware):
                session = Session(folder, blueprint, trainer, hardware, progress, interrupts, hooks)
                if checkpoint:
                    session.restore(checkpoint)
                session.train()
                session.finish()
                at_no_risk("diagnosis", session.diagnose)
                if report:
                    illustrate(folder, blueprint.recipe, trainer.pool, trainer.weights())
                interrupts.check()
    except Interrupted as stop:
        mark("interrupted")
        raise Interrupted(stop.number, f"stopped and saved; {advice}") from None
    except SystemExit:  # a callback's, once the run is saved
        mark("interrupted")
        raise
    except (RunError, OSError) as error:
        why = (
            str(error) if isinstance(error, RunError) else f"cannot write to {folder.path}: {error.strerror}; {advice}"
        )
        mark("failed", why)
        raise RunError(why) from error


def illustrate(folder: RunFolder, recipe: Recipe, pool: Pool, weights: Weights) -> None:
    options, filmed = EvaluationOptions(recipe.test_epsilon), threading.Event()
    with ThreadPoolExecutor(1) as meanwhile:  # filming leaves a core free
        meanwhile.submit(leave_report, folder, filmed.wait)
        try:
            if not folder.video.exists():
                at_no_risk("video", lambda: film(pool, weights, 0, options, Showing(folder.video, small=True)))
        finally:
            filmed.set()


def leave_report(folder: RunFolder, wait_for_video: Callable[[], object] = lambda: None) -> None:
    def write() -> None:
        from doomq.report.page import write_report  # matplotlib is slow to import

        write_report([folder.path], folder.report, wait_for_video)

    at_no_risk("report", write)


def at_no_risk(what: str, make: Callable[[], object]) -> None:
    """No failure of a video or a report may cost a score."""
    try:
        make()
    except Exception as error:
        log.warning("the results are saved, but there is no %s: %s", what, error)


def _headline(folder: RunFolder, blueprint: Blueprint, taken: int, device: str) -> str:
    recipe, scenario = blueprint.recipe, blueprint.scenario
    notes = [f"from step {taken:,} to {recipe.steps:,}"]
    if blueprint.tuned is not None:
        notes.append(f"with its settings for {blueprint.tuned}" if blueprint.tuned else "with its general settings")
    if blueprint.tuned is not None and not scenario.bundled and canonical(scenario.name) in bundled_scenarios():
        notes[-1] += f" (only the bundled {scenario.name} gets that scenario's own)"
    if bots := blueprint.env.stages[-1].bots:
        notes.append(f"against {bots} bots" + " outside its curriculum" * bool(recipe.curriculum))
    aids = [_AIDS_IN_WORDS[aid] for aid in blueprint.aids]
    notes.append(f"with aids ({', '.join(aids)})" if aids else "unaided")
    if start := blueprint.start:
        notes.append(f"starting from {'some layers' if start.fresh else 'every layer'} of {start.source}")
    if plugged := [f"the {own.part.role} {own.part.name}" for own in blueprint.architecture.plugged]:
        notes.append(f"acting through torch for {' and '.join(plugged)}")
    if recipe.scaled:
        notes.append(f"scaled down from {recipe.full_steps:,}")
    if not scenario.time_limit:
        notes.append(f"episodes limited to {blueprint.env.time_limit:,} tics")
    names = " and ".join(env.scenario.name for env in blueprint.envs)
    line = f"training {recipe.name} on {names} {', '.join(notes)}, in {folder.path}"
    if has_room_to_spare(blueprint, device) and not recipe.full_steps:  # a paper's recipe is as large as it is
        line += "; this machine could do much more, with --recipe large"
    return line
