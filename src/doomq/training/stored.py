"""Making a run's folder, and opening one again. Opening checks everything and writes nothing."""

import hashlib
import json
import logging
import shutil
from dataclasses import replace
from typing import Any

from doomq.build import Blueprint, WarmStart, build
from doomq.errors import InputError
from doomq.recipe.loading import validate
from doomq.store.agent_file import check_fit
from doomq.store.checkpoint import Checkpoint, load_checkpoint, read_arrays, write_arrays
from doomq.store.code import trusted_code, write_code
from doomq.store.folder import RunFolder
from doomq.store.migrations import FORMAT
from doomq.store.provenance import changes, provenance, stored_scenario, warn_of_changes
from doomq.store.schema import ResumableRun

log = logging.getLogger("doomq")
# What may be edited in a stored recipe, because nothing in a checkpoint depends on it.
_EDITABLE = (
    "name", "about", "learning_rate", "gradient_norm", "precision", "exploration", "temperature", "epsilon_", "test_",
    "eval_", "checkpoint_seconds", "engine_deadline",
)  # fmt: skip


def create_run(folder: RunFolder, blueprint: Blueprint, seed: int, device: str) -> None:
    """Its run.json comes last: until then, the folder is not a run."""
    folder.refuse_links()
    shutil.rmtree(folder.scenario_copy, ignore_errors=True)
    if not blueprint.scenario.bundled:
        blueprint.scenario.copy_to(folder.scenario_copy)
    write_code(folder, blueprint.code)
    folder.write_recipe(blueprint.recipe)
    info = {"format": FORMAT, "seed": seed, "device": device, **provenance(blueprint.scenario)}
    info["measure"] = blueprint.env.measure
    if blueprint.code.files:
        info["code"] = blueprint.code.hashes()
    if start := blueprint.start:
        write_arrays(folder.start, {}, start.weights)
        digest = hashlib.sha256(folder.start.read_bytes()).hexdigest()
        info["init"] = {"agent": start.source, "digest": digest, "taken": start.taken, "fresh": start.fresh}
    info["id"] = hashlib.sha256(json.dumps([info, blueprint.recipe.model_dump()]).encode()).hexdigest()[:16]
    folder.write_info({**info, "status": "pending", "steps": 0, "updates": 0, "seconds": 0.0, "tests": {}})


def open_run(folder: RunFolder, trust_code: bool) -> tuple[Blueprint, Checkpoint | None]:
    info, recipe = folder.info(ResumableRun), folder.recipe()
    code = trusted_code(folder, recipe.parts, info.get("code", {}), trust_code)
    scenario = stored_scenario(folder, info)
    if not scenario.bundled and (changed := changes(info.get("cfg", {}), scenario.rules)):
        source = folder.scenario_source(info)
        raise InputError(f"{source} was edited: the run has {'; '.join(changed)}; change it back")
    warn_of_changes(info, scenario)
    checkpoint = load_checkpoint(folder)
    if checkpoint:
        _check_recipe(folder, validate(checkpoint.state["recipe"]).model_dump(), recipe.model_dump())
        _check_metrics(folder, checkpoint.state["metrics_bytes"])
    blueprint = build(scenario, recipe, code)
    if checkpoint:
        check_fit(folder, blueprint.architecture, checkpoint.parts["network"])
    elif init := info.get("init"):
        start = WarmStart(init["agent"], read_arrays(folder.start)[1], init["taken"], init["fresh"])
        blueprint = replace(blueprint, start=start)
    return blueprint, checkpoint


def _check_recipe(folder: RunFolder, then: dict[str, Any], now: dict[str, Any]) -> None:
    changed = [change for change in changes(then, now) if not change.startswith("steps ")]
    if fixed := [change for change in changed if not change.startswith(_EDITABLE)]:
        raise InputError(f"{folder.path / 'recipe.toml'} was edited: the run has {'; '.join(fixed)}; change it back")
    if changed:
        log.warning("recipe.toml was edited, and the run carries on with it; so far it had %s", "; ".join(changed))


def _check_metrics(folder: RunFolder, length: int) -> None:
    if not folder.metrics.exists():
        return log.warning("%s is gone, so the run's curves start here", folder.metrics)
    folder.read_metrics(length)
    if folder.metrics.stat().st_size < length:
        raise InputError(f"{folder.metrics} is damaged (it has lost rows); remove it to go on without its curves")
