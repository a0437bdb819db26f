"""Run folders as a report needs them, grouped so that runs which differ only by seed stand together."""

import json
import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from doomq.errors import InputError
from doomq.run.folder import RunFolder

log = logging.getLogger("doomq")
_UNREMARKABLE = {"about", "name", "checkpoint_seconds", "engine_deadline"}


@dataclass
class Result:
    folder: RunFolder
    info: dict[str, Any]
    settings: dict[str, Any]
    cell: dict[str, Any]  # its place in a study's grid, if it has one
    rows: dict[str, list[dict[str, Any]]]  # metrics by kind

    @property
    def scenario(self) -> str:
        return str(self.info["scenario"]["name"])


@dataclass
class Group:
    label: str
    runs: list[Result]

    @property
    def settings(self) -> dict[str, Any]:
        return self.runs[0].settings

    @property
    def finished(self) -> list[Result]:
        return [run for run in self.runs if run.info.get("eval")]


def read_results(paths: Sequence[Path]) -> tuple[list[Result], list[str]]:
    """The runs at or under these folders, and why any could not be read."""
    results, problems = [], []
    found: dict[Path, Path] = {}
    for path in paths:
        if not (runs := sorted(_find(path, depth=2))):
            raise InputError(f"{path} holds no runs")
        found |= {run.resolve(): run for run in runs}
    indexes = {parent: _cells(parent) for parent in {path.parent for path in found}}
    for resolved, path in found.items():
        folder = RunFolder(path)
        try:
            rows = defaultdict(list)
            for row in folder.read_metrics():
                rows[row["kind"]].append(row)
            cell = indexes[resolved.parent].get(resolved.name, {})
            results.append(Result(folder, folder.info(), folder.recipe().model_dump(), cell, rows))
        except InputError as error:
            problems.append(str(error))
    if not results:
        raise InputError(problems[0])
    for problem in problems:
        log.warning("%s", problem)
    return results, problems


def differing_settings(runs: Sequence[Result]) -> list[str]:
    keys = [key for key in runs[0].settings if key not in _UNREMARKABLE]
    return [key for key in keys if any(run.settings[key] != runs[0].settings[key] for run in runs)]


def group_by_scenario(results: Sequence[Result]) -> dict[str, list[Group]]:
    scenarios: dict[str, list[Group]] = {}
    for scenario in dict.fromkeys(run.scenario for run in results):
        runs = [run for run in results if run.scenario == scenario]
        groups = defaultdict(list)
        for run in runs:
            siblings = [other for other in runs if other.settings["name"] == run.settings["name"]]
            groups[json.dumps(run.settings, sort_keys=True), json.dumps(run.info["scenario"])].append((run, siblings))
        scenarios[scenario] = sorted(
            (Group(_label(*members[0]), [run for run, _ in members]) for members in groups.values()), key=_order
        )
    return scenarios


def steps_per_update(ratio: str) -> float:
    updates, steps = ratio.split(":")
    return int(steps) / int(updates)


def _label(run: Result, siblings: Sequence[Result]) -> str:
    return ", ".join(
        [run.settings["name"], *(f"{key} {show(run.settings[key])}" for key in differing_settings(siblings))]
    )


def show(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def _order(group: Group) -> tuple:
    settings = group.settings
    return settings["name"], steps_per_update(settings["ratio"]), settings["learning_rate"], group.label


def _find(path: Path, depth: int) -> Iterator[Path]:
    if RunFolder(path).exists():
        yield path
    elif depth and path.is_dir():
        for child in path.iterdir():
            yield from _find(child, depth - 1)


def _cells(study: Path) -> dict[str, dict[str, Any]]:
    try:
        return dict(json.loads((study / "study.json").read_bytes())["cells"])
    except (OSError, ValueError, KeyError):  # lone runs have no index
        return {}
