"""Taking a locked run from where it stands to its end, and what it leaves behind."""

import contextlib
import logging
import shlex
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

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
from doomq.training.plan import warnings_for
from doomq.training.rig import rig_up
from doomq.training.session import Onlookers, Session
from doomq.workers.pool import Pool

log = logging.getLogger("doomq")


def carry_on(
    folder: RunFolder,
    blueprint: Blueprint,
    checkpoint: Checkpoint | None,
    device: str,
    onlookers: Onlookers,
    report: bool,
) -> None:
    taken = checkpoint.state["tally"]["steps"] if checkpoint else 0
    if taken > blueprint.recipe.steps:
        raise InputError(f"steps is the run's total, and this run has already taken {taken:,}")
    advice = f"carry on with: doomq resume {shlex.quote(str(folder.path))}"

    def mark(status: str, error: str | None = None) -> None:
        with contextlib.suppress(OSError):  # the disk may be full
            if folder.info()["status"] != "finished":  # which it still is if nothing has been changed
                folder.update_info(status=status, error=error)

    try:
        with Interrupts() as interrupts, Progress(onlookers.progress) as progress:
            progress.say(_headline(folder, blueprint, taken))
            for warning in warnings_for(blueprint):
                log.warning("%s", warning)
            with rig_up(blueprint, folder.info()["seed"], device) as rig:
                session = Session(folder, blueprint, rig, progress, interrupts, onlookers)
                if checkpoint:
                    session.restore(checkpoint)
                session.train()
                session.finish()
                at_no_risk("diagnosis", session.diagnose)
                if report:
                    illustrate(folder, blueprint.recipe, rig.pool, rig.trainer.weights())
                interrupts.check()
    except Interrupted as stop:
        mark("interrupted")
        raise Interrupted(stop.number, f"stopped and saved; {advice}") from None
    except (RunError, OSError) as error:
        why = (
            str(error) if isinstance(error, RunError) else f"cannot write to {folder.path}: {error.strerror}; {advice}"
        )
        mark("failed", why)
        raise RunError(why) from error


def illustrate(folder: RunFolder, recipe: Recipe, pool: Pool, weights: Weights) -> None:
    if not folder.video.exists():
        options = EvaluationOptions(recipe.test_epsilon)
        with ThreadPoolExecutor(1) as meanwhile:  # filming leaves a core free
            meanwhile.submit(import_module, "doomq.report.page")
            at_no_risk("video", lambda: film(pool, weights, 0, options, Showing(folder.video, small=True)))
    leave_report(folder)


def leave_report(folder: RunFolder) -> None:
    from doomq.report.page import write_report  # matplotlib is slow to import

    at_no_risk("report", lambda: write_report([folder.path], folder.report))


def at_no_risk(what: str, make: Callable[[], object]) -> None:
    """No failure of a video or a report may cost a score."""
    try:
        make()
    except Exception as error:
        log.warning("the results are saved, but there is no %s: %s", what, error)


def _headline(folder: RunFolder, blueprint: Blueprint, taken: int) -> str:
    recipe, scenario = blueprint.recipe, blueprint.scenario
    notes = [f"from step {taken:,} to {recipe.steps:,}"]
    if blueprint.tuned is not None:
        notes.append(f"with its settings for {blueprint.tuned}" if blueprint.tuned else "with its general settings")
    if blueprint.tuned is not None and not scenario.bundled and canonical(scenario.name) in bundled_scenarios():
        notes[-1] += f" (only the bundled {scenario.name} gets that scenario's own)"
    if bots := blueprint.env.stages[-1].bots:
        notes.append(f"against {bots} bots" + " outside its curriculum" * bool(recipe.curriculum))
    if blueprint.aims:
        notes.append("taught to aim from the engine's labels" + " and to run errands from its map" * recipe.errands)
    if start := blueprint.start:
        notes.append(f"starting from {'some layers' if start.fresh else 'every layer'} of {start.source}")
    if encoder := blueprint.architecture.encoder:
        notes.append(f"acting through torch for the encoder {encoder.part.name}")
    if recipe.scaled:
        notes.append(f"scaled down from {recipe.full_steps:,}")
    if not scenario.time_limit:
        notes.append(f"episodes limited to {blueprint.env.time_limit:,} tics")
    return f"training {recipe.name} on {scenario.name} {', '.join(notes)}, in {folder.path}"
