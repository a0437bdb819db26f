"""A study's folder: its index, and whether the runs in it are the ones that are asked for."""

import json
import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from doomq.build import build
from doomq.errors import InputError
from doomq.files import write_atomically
from doomq.recipe.loading import validate
from doomq.store.folder import FORMAT, RunFolder, check_format, is_vacant, json_bytes
from doomq.study.design import Job

log = logging.getLogger("doomq")


def match_folder(root: Path, jobs: Sequence[Job]) -> list[Job]:
    """The jobs as this folder's study runs them. Runs made with other settings are refused."""
    if not is_vacant(root) and not (root / "study.json").exists():
        raise InputError(f"{root} is neither a study nor an empty folder; choose another --out")
    jobs = _with_earlier_defaults(root, jobs)
    for job in jobs:
        folder = RunFolder(root / job.name)
        if folder.exists() and (stored := _differences(folder, job)):
            changed = (f"{key} = {then!r}, not {getattr(job.blueprint.recipe, key)!r}" for key, then in stored.items())
            raise InputError(f"{folder.path} was run with {'; '.join(changed)}; choose another --out")
    return jobs


def write_index(root: Path, name: str, about: str, jobs: Sequence[Job]) -> None:
    file = root / "study.json"
    try:
        index = json.loads(file.read_bytes()) if file.exists() else {}
    except ValueError as error:
        raise InputError(f"{file} is damaged ({error}); replace its text with {{}}, or choose another --out") from None
    check_format(file, index.get("format", FORMAT))
    cells = index.get("cells", {}) | {job.name: job.cell for job in jobs}
    write_atomically(file, json_bytes({"format": FORMAT, "name": name, "about": about, "cells": cells}))


def _with_earlier_defaults(root: Path, jobs: Sequence[Job]) -> list[Job]:
    """Releases retune named recipes. A study keeps the values that it began with, so its runs stay comparable."""
    kept: dict[tuple[str, str], dict[str, Any]] = defaultdict(dict)
    for job in jobs:
        folder = RunFolder(root / job.name)
        if folder.exists() and folder.info()["versions"]["doomq"] != version("doomq"):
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
    return {key: value for key, value in settings.items() if key not in job.chosen}


def _changed(job: Job, settings: dict[str, Any]) -> Job:
    if not settings:
        return job
    return replace(job, blueprint=build(job.blueprint.scenario, validate(job.blueprint.recipe.model_dump() | settings)))
