"""A study's folder: its index, and whether the runs in it are the ones that are asked for."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from doomq.build import build
from doomq.env.scenario import load_scenario
from doomq.errors import InputError
from doomq.files import read_json, write_atomically
from doomq.parts.capture import SETTINGS as PARTS
from doomq.recipe.loading import validate
from doomq.store.folder import RunFolder, is_vacant, json_bytes
from doomq.store.migrations import FORMAT, check_format
from doomq.store.provenance import changes
from doomq.store.schema import ResumableRun
from doomq.study.design import Job, StudyFile

log = logging.getLogger("doomq")


def match_folder(root: Path, jobs: Sequence[Job]) -> list[Job]:
    """The jobs as this folder's study runs them. Runs made with other settings are refused."""
    if not is_vacant(root) and not (root / "study.json").exists():
        raise InputError(f"{root} is neither a study nor an empty folder; choose another --out")
    _read_index(root)
    stored = {job.name: folder for job in jobs if _is_readable(folder := RunFolder(root / job.name))}
    jobs = _with_earlier_defaults(stored, jobs)
    for job in (job for job in jobs if job.name in stored):
        if changed := changes(_differences(stored[job.name], job), job.blueprint.recipe.model_dump()):
            raise InputError(f"{stored[job.name].path} was run with {'; '.join(changed)}; choose another --out")
    _check_inputs(root, jobs)
    return jobs


def write_index(root: Path, name: str, design: StudyFile, jobs: Sequence[Job]) -> None:
    cells = _read_index(root) | {job.name: job.cell for job in jobs}
    write_atomically(
        root / "study.json",
        json_bytes(
            {"format": FORMAT, "name": name, "about": design.about, "baseline": design.baseline, "cells": cells}
        ),
    )


def _read_index(root: Path) -> dict[str, Any]:
    file, remedy = root / "study.json", "replace its text with {}, or choose another --out"
    index = read_json(file, remedy) if file.exists() else {}
    check_format(file, index.get("format", FORMAT))
    if not isinstance(cells := index.get("cells", {}), dict):
        raise InputError(f"{file} is damaged (its cells are not an object); {remedy}")
    return cells


def _is_readable(folder: RunFolder) -> bool:
    """One that is not will fail by itself, and stop no other."""
    try:
        folder.info(ResumableRun), folder.recipe()
    except InputError:
        return False
    return True


def _check_inputs(root: Path, jobs: Sequence[Job]) -> None:
    """Against every run in the folder, since those that are not asked for now are still in its report."""
    scenarios = {job.blueprint.scenario.name: job.blueprint.scenario for job in jobs}
    now = {name: own.rules | own.hashes() for name, own in scenarios.items() if not own.bundled}
    code = {name: digest for job in jobs for name, digest in job.blueprint.code.hashes().items()}
    for folder in filter(_is_readable, map(RunFolder, sorted(root.glob("*")) if now or code else [])):
        info = folder.info()
        for name in (name for name, digest in info.get("code", {}).items() if code.get(name, digest) != digest):
            raise InputError(f"{folder.path} was run before {name} was edited; choose another --out")
        if (name := info["scenario"]["name"]) in now:
            rules = info.get("cfg") or load_scenario(folder.scenario_source(info)).rules
            if changed := changes(rules | info["scenario"]["hashes"], now[name]):
                raise InputError(f"{folder.path} was run with {name}.cfg's {'; '.join(changed)}; choose another --out")


def _with_earlier_defaults(stored: dict[str, RunFolder], jobs: Sequence[Job]) -> list[Job]:
    """Releases retune named recipes. A study keeps the values that it began with, so its runs stay comparable."""
    kept: dict[tuple[str, str], dict[str, Any]] = defaultdict(dict)
    for job in jobs:
        if (folder := stored.get(job.name)) and folder.info()["versions"]["doomq"] != version("doomq"):
            kept[_kind(job)] |= _not_chosen(_differences(folder, job), job)
    for (scenario, recipe), settings in kept.items():
        if settings:
            log.warning("%s on %s keeps an earlier doomq's %s", recipe, scenario, ", ".join(settings))
    return [_changed(job, _not_chosen(kept[_kind(job)], job)) for job in jobs]


def _kind(job: Job) -> tuple[str, str]:
    return job.cell["scenario"], job.cell["recipe"]


def _differences(folder: RunFolder, job: Job) -> dict[str, Any]:
    stored = folder.recipe().model_dump(exclude={"about"})
    return {key: then for key, then in stored.items() if then != getattr(job.blueprint.recipe, key)}


def _not_chosen(settings: dict[str, Any], job: Job) -> dict[str, Any]:
    """Never a part, since a stored run may not bring code to a study."""
    return {key: value for key, value in settings.items() if key not in (*job.chosen, *PARTS)}


def _changed(job: Job, settings: dict[str, Any]) -> Job:
    if not settings:
        return job
    return replace(
        job,
        blueprint=build(
            job.blueprint.scenario, validate(job.blueprint.recipe.model_dump() | settings), job.blueprint.code
        ),
    )
