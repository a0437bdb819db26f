"""Making a run's folder, and opening one again. Opening checks everything and writes nothing."""

import hashlib
import json
import logging
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

from doomq.build import Blueprint, WarmStart, build
from doomq.errors import InputError
from doomq.files import refuse_links, write_atomically
from doomq.recipe.loading import validate
from doomq.recordings.files import read_recordings
from doomq.store.agent_file import check_fit, find_agent, open_agent
from doomq.store.checkpoint import Checkpoint, load_checkpoint, read_arrays, write_arrays
from doomq.store.code import trusted_code, write_code
from doomq.store.folder import RunFolder
from doomq.store.migrations import FORMAT, upgrade_replay
from doomq.store.provenance import changes, provenance, stored_scenario, warn_of_changes
from doomq.store.schema import ResumableRun
from doomq.teacher.given import AgentTeacher

log = logging.getLogger("doomq")
# What may be edited in a stored recipe, because nothing in a checkpoint depends on it.
_EDITABLE = (
    "name", "about", "learning_rate", "weight_decay", "gradient_norm", "precision", "exploration", "temperature",
    "epsilon_", "test_", "eval_", "checkpoint_seconds", "engine_deadline",
)  # fmt: skip
_TEACHER = "agent.safetensors"


def create_run(folder: RunFolder, blueprint: Blueprint, seed: int, device: str) -> None:
    """Its run.json comes last: until then, the folder is not a run."""
    folder.refuse_links()
    shutil.rmtree(folder.scenario_copy, ignore_errors=True)
    for number, env in enumerate(blueprint.envs):
        if not env.scenario.bundled:
            env.scenario.copy_to(folder.of_scenario(number).scenario_copy)
    shutil.rmtree(folder.teacher, ignore_errors=True)
    for name, source in blueprint.teacher_files.items():
        folder.teacher.mkdir(exist_ok=True)
        write_atomically(folder.teacher / name, source.read_bytes())
    write_code(folder, blueprint.code)
    folder.write_recipe(blueprint.recipe)
    info = {"format": FORMAT, "seed": seed, "device": device, **provenance(blueprint.scenario)}
    info |= {"measure": blueprint.env.measure, "aids": blueprint.aids}
    if others := blueprint.envs[1:]:
        info["others"] = [provenance(env.scenario) for env in others]
    if blueprint.teacher_files:
        info["taught_from"] = teacher_digest(blueprint)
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
    scenarios = []
    for number, origin in enumerate([info, *info.get("others", [])]):
        scenarios.append(scenario := stored_scenario(home := folder.of_scenario(number), origin))
        if not scenario.bundled and (changed := changes(origin.get("cfg", {}), scenario.rules)):
            source = home.scenario_source(origin)
            raise InputError(f"{source} was edited: the run has {'; '.join(changed)}; change it back")
        warn_of_changes(origin, scenario)
    checkpoint = load_checkpoint(folder)
    if checkpoint:
        _check_recipe(folder, validate(checkpoint.state["recipe"]).model_dump(), recipe.model_dump())
        _check_metrics(folder, checkpoint.state["metrics_bytes"])
    blueprint = build(scenarios[0], recipe, code, scenarios[1:])
    refuse_links(folder.teacher)
    agent = folder.teacher / _TEACHER if recipe.teaching_agent else None
    blueprint = with_teacher(blueprint, agent, recipe.demonstrations and folder.teacher)
    if checkpoint:
        check_fit(folder, blueprint.architecture, checkpoint.parts["network"])
        upgrade_replay(checkpoint.parts["replay"], blueprint.replay.record)
    elif init := info.get("init"):
        start = WarmStart(init["agent"], read_arrays(folder.start)[1], init["taken"], init["fresh"])
        blueprint = replace(blueprint, start=start)
    return blueprint, checkpoint


def with_teacher(blueprint: Blueprint, agent: str | Path | None, recordings: str | Path | None) -> Blueprint:
    """The teachers that come from files."""
    if recordings:
        read = read_recordings(recordings, blueprint.env)
        files = {f"episode-{number:06d}.npz": Path(own.file) for number, own in enumerate(read)}
        return replace(blueprint, recordings=read, teacher_files=files)
    if not agent:
        return blueprint
    try:
        stored = open_agent(agent)
    except InputError as error:
        why = "an agent with parts of its own cannot teach" if "--trust-code" in str(error) else error
        raise InputError(f"teacher is auto, none, an agent or your own function, and {why}") from None
    teacher = AgentTeacher(blueprint.recipe.teacher, stored.view, stored.architecture, stored.weights)
    teacher.check(blueprint.env.view)
    envs = tuple(replace(env, teacher=teacher) for env in blueprint.envs)
    return replace(blueprint, envs=envs, teacher_files={_TEACHER: find_agent(agent)})


def teacher_digest(blueprint: Blueprint) -> str:
    return hashlib.sha256(b"".join(file.read_bytes() for file in blueprint.teacher_files.values())).hexdigest()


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
