"""Starting and resuming runs."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from doomq import seeds
from doomq.arguments import real, whole
from doomq.build import Blueprint
from doomq.env.scenario import load_scenario
from doomq.errors import InputError
from doomq.evaluation.evaluate import pool_for
from doomq.files import canonical, user_path
from doomq.recipe.loading import validate
from doomq.store.agent_file import open_agent, save_agent
from doomq.store.checkpoint import DamagedFile, read_arrays
from doomq.store.code import trusted_code
from doomq.store.folder import RunFolder, check_vacant, claim_folder
from doomq.store.schema import ResumableRun
from doomq.training.launch import launched
from doomq.training.plan import check_memory, checked_device, plan_run
from doomq.training.run import carry_on, illustrate
from doomq.training.session import Callback, Hooks
from doomq.training.stored import create_run, open_run
from doomq.training.warm_start import inherits_recipe

log = logging.getLogger("doomq")
PROBE_SECONDS = 3


@dataclass(frozen=True)
class Run:
    """A finished run. The fields are those of `doomq train --json`; it also serves as its folder's path."""

    run: Path
    steps: int
    updates: int
    seconds: float
    eval: dict[str, Any]
    aids: list[str] | None  # None for a run that an earlier doomq left no record of

    def __fspath__(self) -> str:
        return str(self.run)


def train(
    scenario: str | Path | Sequence[str | Path],
    *,
    recipe: str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
    steps: int | None = None,
    minutes: float | None = None,
    seed: int = 0,
    device: str = "auto",
    out: str | Path | None = None,
    progress: bool = True,
    report: bool = True,
    callback: Callback | None = None,
    init: str | Path | None = None,
    trust_code: bool = False,
) -> Run:
    """Train an agent, on one scenario or a list of them.

    `settings` override the recipe's; `report` leaves a video and a page in the run's folder.
    `callback` gets each row of metrics.jsonl, and stops the run by returning something true. `init` is an agent
    to start from. The recipe is `fast` by default or, on that agent's own scenario, the agent's.
    """
    seed, device, hooks = seeds.checked(seed), checked_device(device), _hooks(progress, callback)
    blueprint = prepare(scenario, recipe, settings or {}, steps, minutes, init, trust_code)
    path = None if out is None else user_path(out)
    if path:
        check_vacant(path, blueprint.recipe)
    _check_machine(blueprint, device)
    if minutes:
        blueprint = _with_steps(blueprint, _steps_in(minutes, blueprint, device))
    folder = claim_folder(path, f"{blueprint.scenario.name}-{blueprint.recipe.name}-seed{seed}")
    with folder.locked():
        check_vacant(folder.path, blueprint.recipe)
        create_run(folder, blueprint, seed, device)
        carry_on(folder, blueprint, None, device, hooks, report)
        return _result(folder)


def resume(
    run: str | Path,
    *,
    steps: int | None = None,
    device: str | None = None,
    progress: bool = True,
    report: bool = True,
    callback: Callback | None = None,
    trust_code: bool = False,
) -> Run:
    """Carry on from a run's last checkpoint. `steps` sets a new total; a finished run otherwise just reports."""
    folder, hooks = RunFolder(user_path(run)), _hooks(progress, callback)
    steps = None if steps is None else whole("steps", steps, 1, 10**10)
    # A run that asked for a GPU carries on without one. This also refuses what is not a run, before it gets a lock.
    usual = "cpu" if folder.info(ResumableRun)["device"] == "cpu" else "auto"
    device = checked_device(device or usual)
    with folder.locked():
        info = folder.info()
        if steps is not None and steps < info["steps"]:
            raise InputError(f"steps is the run's total, and this run has already taken {info['steps']:,}")
        if not trust_code:
            trusted_code(folder, folder.recipe().parts, {}, trust=False)
        if info["status"] == "finished" and info.get("eval") and steps in (None, info["steps"]):
            _restore_files(folder, report, trust_code)
        else:
            blueprint, checkpoint = open_run(folder, trust_code)
            _check_machine(blueprint, device)
            carry_on(folder, _with_steps(blueprint, steps or blueprint.recipe.steps), checkpoint, device, hooks, report)
        return _result(folder)


def prepare(
    scenario: str | Path | Sequence[str | Path],
    recipe: str | Path | None,
    settings: Mapping[str, Any],
    steps: int | None,
    minutes: float | None,
    init: str | Path | None = None,
    trust_code: bool = False,
) -> Blueprint:
    if not isinstance(settings, Mapping):
        raise InputError(f"settings must be a dict, not {settings!r}")
    if steps is not None and minutes is not None:
        raise InputError("give steps or minutes, not both")
    if minutes is not None and not real("minutes", minutes, 0, 10**7):
        raise InputError("minutes must be above 0")
    if steps is not None or minutes is not None:
        for key in (key for key in settings if canonical(str(key)) == "steps" and settings[key] != steps):
            log.warning("the setting steps = %s gives way to the run's own steps or minutes", settings[key])
        settings = {key: value for key, value in settings.items() if canonical(str(key)) != "steps"}
    named: list[Any] = list(scenario) if isinstance(scenario, list | tuple) else [scenario]
    if not named:
        raise InputError("the list of scenarios is empty")
    (played, *others), source = map(load_scenario, named), None if init is None else open_agent(init, trust_code)
    if source and inherits_recipe(source, played, recipe):
        trusted_code(source.folder, source.recipe.parts, source.origin.get("code", {}), trust_code)
    return plan_run(played, recipe, {**settings, **({} if steps is None else {"steps": steps})}, source, others)


def _hooks(progress: bool, callback: Callback | None) -> Hooks:
    if callback is not None and not callable(callback):
        raise InputError(f"callback must be a function, not {callback!r}")
    return Hooks(progress, callback)


def _restore_files(folder: RunFolder, report: bool, trust_code: bool) -> None:
    """Make again whatever a finished run lacks of its agent, video and report."""
    try:
        weights = read_arrays(folder.agent)[1]
    except DamagedFile:
        blueprint, checkpoint = open_run(folder, trust_code)
        if not checkpoint or checkpoint.state["stats"]["steps"] != folder.info()["steps"]:
            folder.update_info(status="interrupted")
            raise InputError(f"{folder.path} has lost its last weights; resume it again to train them anew") from None
        weights = checkpoint.parts["network"] | checkpoint.parts.get("snapshots", {})
        save_agent(folder, blueprint, weights, folder.info()["steps"])
    if report and not (folder.video.exists() and folder.report.exists()):
        stored = open_agent(folder.path, trust_code)
        with pool_for(stored) as pool:
            illustrate(folder, stored.recipe, pool, weights)


def _result(folder: RunFolder) -> Run:
    info = folder.info()
    return Run(folder.path, info["steps"], info["updates"], info["seconds"], info["eval"], info.get("aids"))


def _check_machine(blueprint: Blueprint, device: str) -> None:
    check_memory(blueprint)
    if device == "cuda":
        from doomq.network.device import choose_device

        choose_device(device)


def _with_steps(blueprint: Blueprint, steps: int) -> Blueprint:
    return replace(blueprint, recipe=validate(blueprint.recipe.model_dump() | {"steps": steps}))


def _steps_in(minutes: float, blueprint: Blueprint, device: str) -> int:
    """Time a throwaway run, so that the real one is the same as if its steps had been given."""
    probe = replace(
        blueprint, recipe=blueprint.recipe.model_copy(update={"learning_starts": 0, "steps": 10**9, "epochs": 1})
    )
    with launched(probe, 0, device) as (trainer, _):
        stats = trainer.stats
        for aids in trainer.aids:
            aids.try_teacher(0, lambda _: None, lambda: None)
        while not trainer.learner.updates:
            trainer.play_round()
        steps, seconds = stats.steps, stats.seconds
        while stats.seconds < seconds + PROBE_SECONDS:
            trainer.play_round()
    return max(1, round(60 * minutes * (stats.steps - steps) / (stats.seconds - seconds)))
