"""Run folders as a report needs them, grouped so that runs which differ only by seed stand together."""

import json
import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from doomq.errors import InputError
from doomq.files import read_json
from doomq.store.folder import RunFolder

log = logging.getLogger("doomq")
_LONGEST_DETAILS = 55
_UNREMARKABLE = {"about", "name", "checkpoint_seconds", "engine_deadline"}


@dataclass
class Result:
    folder: RunFolder
    info: dict[str, Any]
    settings: dict[str, Any]
    cell: dict[str, Any]  # its place in a study's grid, if it has one
    rows: dict[str, list[dict[str, Any]]]  # metrics by kind
    baseline: bool  # whether the study compares its other cells with this one

    @property
    def scenario(self) -> str:
        return str(self.info["scenario"]["name"])

    @property
    def measure(self) -> str:
        return str(self.info["measure"])

    @cached_property
    def kind(self) -> str:
        """The same for runs that differ only by seed."""
        cfgs = [file.read_text(errors="replace") for file in self.folder.scenario_copy.glob("*.cfg")]
        lines = ["".join(line.split()) for text in cfgs for line in text.lower().splitlines()]
        rules = [line for line in lines if line and not line.startswith("#")]
        return json.dumps(
            [
                self.settings,
                self.info["scenario"],
                rules,
                self.info.get("code"),
                self.info.get("init", {}).get("digest"),
            ],
            sort_keys=True,
        )


@dataclass
class Group:
    label: str
    runs: list[Result]

    @property
    def settings(self) -> dict[str, Any]:
        return self.runs[0].settings

    @property
    def measure(self) -> str:
        return self.runs[0].measure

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
    indexes = {parent: _index(parent) for parent in {path.parent for path in found}}
    for resolved, path in found.items():
        folder = RunFolder(path)
        try:
            rows = defaultdict(list)
            for row in folder.read_metrics():
                rows[row["kind"]].append(row)
            info = folder.info()
            cells, baseline = indexes[resolved.parent]
            cell = cells.get(resolved.name, {})
            results.append(
                Result(folder, info, folder.recipe().model_dump(), cell, rows, _is_baseline(cell, cells, baseline))
            )
        except InputError as error:
            problems.append(str(error))
    counted: dict[tuple[str, int], Result] = {}
    for run in sorted(results, key=lambda run: (not run.info.get("eval"), not run.cell, -run.info["steps"])):
        if (first := counted.setdefault((run.kind, run.info["seed"]), run)) is not run:
            problems.append(f"{run.folder.path} has the settings and seed of {first.folder.path}, which counts once")
    results = [run for run in results if counted[run.kind, run.info["seed"]] is run]
    if not results:
        raise InputError(problems[0])
    for problem in problems:
        log.warning("%s", problem)
    return results, problems


def differing_settings(runs: Sequence[Result]) -> list[str]:
    keys = [key for key in runs[0].settings if key not in _UNREMARKABLE]
    return [key for key in keys if any(run.settings[key] != runs[0].settings[key] for run in runs)]


def group_by_scenario(results: Sequence[Result]) -> dict[str, list[Group]]:
    alike, measures = defaultdict(list), defaultdict(set)
    for run in results:
        alike[run.kind].append(run)
        measures[run.scenario].add(run.measure)

    def section(run: Result) -> str:
        """Bots change the measure, and two measures cannot share a figure or a baseline."""
        return run.scenario + " with bots" * (run.measure == "frags" and len(measures[run.scenario]) > 1)

    scenarios: dict[str, list[Group]] = {section(run): [] for run in results}
    for runs in sorted(alike.values(), key=lambda runs: _order(runs[0].settings)):
        first, name = runs[0], runs[0].settings["name"]
        siblings = [r[0] for r in alike.values() if (section(r[0]), r[0].settings["name"]) == (section(first), name)]
        details = "".join(f", {key} {show(first.settings[key])}" for key in differing_settings(siblings))
        groups = scenarios[section(first)]
        # A label too long for a legend becomes a number, which the table of differences explains.
        label = name + details
        if len(details) > _LONGEST_DETAILS or label in (group.label for group in groups):
            label = f"{name} #{len(groups) + 1}"
        groups.append(Group("".join(letter if letter.isprintable() else " " for letter in label), runs))
    return scenarios


def steps_per_update(ratio: str) -> float:
    updates, steps = ratio.split(":")
    return int(steps) / int(updates)


def show(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def _order(settings: dict[str, Any]) -> tuple:
    return settings["name"], steps_per_update(settings["ratio"]), settings["learning_rate"], str(settings)


def _find(path: Path, depth: int) -> Iterator[Path]:
    if RunFolder(path).exists():
        yield path
    elif depth and path.is_dir():
        for child in path.iterdir():
            yield from _find(child, depth - 1)


def _index(study: Path) -> tuple[dict[str, dict[str, Any]], dict[str, Any]]:
    try:
        index = read_json(study / "study.json", "")
        return {name: dict(cell) for name, cell in index["cells"].items()}, dict(index.get("baseline", {}))
    except (OSError, ValueError, KeyError, TypeError, AttributeError):  # lone runs have no index
        return {}, {}


def _is_baseline(cell: dict[str, Any], cells: dict[str, dict[str, Any]], baseline: dict[str, Any]) -> bool:
    """It is the first cell of its scenario that has the baseline's values."""
    wanted = baseline | {"scenario": cell.get("scenario")}
    return cell == next((other for other in cells.values() if other.items() >= wanted.items()), None)
