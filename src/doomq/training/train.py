"""Starting and resuming runs."""

import contextlib
import math
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from doomq.build import Blueprint, build
from doomq.env.scenario import load_scenario
from doomq.errors import InputError, RunError
from doomq.interrupts import Interrupted, Interrupts
from doomq.progress import Progress
from doomq.recipe.loading import validate
from doomq.store.checkpoint import load_checkpoint
from doomq.store.folder import FORMAT, RunFolder, check_vacant, claim_folder
from doomq.store.metrics import Metrics
from doomq.store.provenance import provenance, warn_of_changes
from doomq.training.plan import check_device, check_memory, plan_run
from doomq.training.rig import rig_up
from doomq.training.session import Session

PROBE_SECONDS = 3


@dataclass(frozen=True)
class Run:
    """A finished run. The fields are those of `doomq train --json`; it also serves as its folder's path."""

    run: Path
    steps: int
    updates: int
    seconds: float
    eval: dict[str, Any]

    def __fspath__(self) -> str:
        return str(self.run)


def train(
    scenario: str | Path,
    *,
    recipe: str | Path = "fast",
    settings: Mapping[str, Any] | None = None,
    steps: int | None = None,
    minutes: float | None = None,
    seed: int = 0,
    device: str = "auto",
    out: str | Path | None = None,
    progress: bool = True,
    report: bool = True,
) -> Run:
    """Train an agent. `settings` override the recipe's; `report` leaves a video and a page in the run's folder."""
    blueprint = prepare(scenario, recipe, settings or {}, steps, minutes, seed, device)
    path = None if out is None else Path(out).expanduser()
    if path:
        check_vacant(path)
    _check_machine(blueprint, device)
    if minutes:
        blueprint = _with_steps(blueprint, _steps_in(minutes, blueprint, device))
    folder = claim_folder(path, f"{blueprint.scenario.name}-{blueprint.recipe.name}-seed{seed}")
    with folder.locked():
        check_vacant(folder.path)
        create_run(folder, blueprint, seed, device)
        return carry_on(folder, blueprint, device, progress, report)


def resume(
    run: str | Path, *, steps: int | None = None, device: str | None = None, progress: bool = True, report: bool = True
) -> Run:
    """Carry on from a run's last checkpoint. `steps` sets a new total; a finished run otherwise just reports."""
    folder = RunFolder(Path(run).expanduser())
    folder.info()  # refuses what is not a run before a lock file is made there
    with folder.locked():
        info, recipe = folder.info(), folder.recipe()
        if steps is not None and steps < info["steps"]:
            raise InputError(f"steps is the run's total, and this run has already taken {info['steps']:,}")
        if info["status"] == "finished" and steps in (None, recipe.steps):
            return _result(folder)
        blueprint = open_blueprint(folder)
        # A run that asked for a GPU carries on without one.
        device = device or ("cpu" if info["device"] == "cpu" else "auto")
        check_device(device)
        _check_machine(blueprint, device)
        return carry_on(folder, blueprint if steps is None else _with_steps(blueprint, steps), device, progress, report)


def prepare(
    scenario: str | Path,
    recipe: str | Path,
    settings: Mapping[str, Any],
    steps: int | None,
    minutes: float | None,
    seed: int,
    device: str,
) -> Blueprint:
    if steps is not None and minutes is not None:
        raise InputError("give steps or minutes, not both")
    if minutes is not None and not 0 < minutes < math.inf:
        raise InputError(f"minutes must be above 0, not {minutes}")
    length = {} if steps is None else {"steps": steps}
    return plan_run(load_scenario(scenario), recipe, {**settings, **length}, seed, device)


def create_run(folder: RunFolder, blueprint: Blueprint, seed: int, device: str) -> None:
    if not blueprint.scenario.bundled:
        blueprint.scenario.copy_to(folder.scenario_copy)
    folder.write_recipe(blueprint.recipe)
    identity = {"format": FORMAT, "seed": seed, "device": device, **provenance(blueprint.scenario)}
    folder.write_info({**identity, "status": "pending", "steps": 0, "updates": 0, "seconds": 0.0, "tests": {}})


def open_blueprint(folder: RunFolder) -> Blueprint:
    scenario = load_scenario(folder.scenario_source(folder.info()))
    warn_of_changes(folder.info(), scenario)
    return build(scenario, folder.recipe())


def carry_on(
    folder: RunFolder,
    blueprint: Blueprint,
    device: str,
    visible: bool,
    report: bool,
    on_save: Callable[[], None] = lambda: None,
) -> Run:
    """Take a locked run from where it stands to its end."""
    checkpoint = load_checkpoint(folder)
    if checkpoint and (taken := checkpoint.state["tally"]["steps"]) > blueprint.recipe.steps:
        raise InputError(f"steps is the run's total, and this run has already taken {taken:,}")
    advice = f"carry on with: doomq resume {shlex.quote(str(folder.path))}"
    try:
        with Interrupts() as interrupts, Progress(visible) as progress:
            folder.update_info(status="running", error=None, eval=None, tests={}, scaled=blueprint.recipe.scaled)
            folder.write_recipe(blueprint.recipe)
            folder.update_info(format=FORMAT)  # only now does the recipe have this format's settings
            progress.say(_headline(folder, blueprint, checkpoint.state["tally"]["steps"] if checkpoint else 0))
            with (
                rig_up(blueprint, folder.info()["seed"], device) as rig,
                Metrics(folder, checkpoint.state["metrics_bytes"] if checkpoint else 0) as metrics,
            ):
                session = Session(folder, blueprint, rig, metrics, progress, interrupts, on_save)
                if checkpoint:
                    session.restore(checkpoint)
                session.train()
                session.finish(with_video=report)
    except Interrupted as stop:
        folder.update_info(status="interrupted")
        raise Interrupted(stop.number, f"stopped and saved; {advice}") from None
    except (RunError, OSError) as error:
        why = (
            str(error) if isinstance(error, RunError) else f"cannot write to {folder.path}: {error.strerror}; {advice}"
        )
        with contextlib.suppress(OSError):  # the disk may be full
            folder.update_info(status="failed", error=why)
        raise RunError(why) from error
    if report:
        from doomq.report.page import write_report

        write_report([folder.path], folder.path / "report.html")
    return _result(folder)


def _headline(folder: RunFolder, blueprint: Blueprint, taken: int) -> str:
    recipe = blueprint.recipe
    notes = [f"from step {taken:,} to {recipe.steps:,}"]
    if recipe.scaled:
        notes.append(f"scaled down from {recipe.full_steps:,}")
    if not blueprint.scenario.time_limit:
        notes.append(f"episodes limited to {blueprint.env.time_limit:,} tics")
    return f"training {recipe.name} on {blueprint.scenario.name} {', '.join(notes)}, in {folder.path}"


def _result(folder: RunFolder) -> Run:
    info = folder.info()
    return Run(folder.path, info["steps"], info["updates"], info["seconds"], info["eval"])


def _check_machine(blueprint: Blueprint, device: str) -> None:
    check_memory(blueprint)
    if device == "cuda":
        from doomq.network.device import choose_device

        choose_device(device)


def _with_steps(blueprint: Blueprint, steps: int) -> Blueprint:
    return build(blueprint.scenario, validate(blueprint.recipe.model_dump() | {"steps": steps}))


def _steps_in(minutes: float, blueprint: Blueprint, device: str) -> int:
    """Time a throwaway run, so that the real one is the same as if its steps had been given."""
    probe = replace(
        blueprint, recipe=blueprint.recipe.model_copy(update={"learning_starts": 0, "steps": 10**9, "epochs": 1})
    )
    with rig_up(probe, 0, device) as rig:
        tally = rig.trainer.tally
        while not rig.trainer.learner.updates:
            rig.trainer.play_round()
        steps, seconds = tally.steps, tally.seconds
        while tally.seconds < seconds + PROBE_SECONDS:
            rig.trainer.play_round()
    return max(1, round(60 * minutes * (tally.steps - steps) / (tally.seconds - seconds)))
