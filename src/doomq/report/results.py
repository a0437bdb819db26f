"""Run folders as a report needs them, grouped so that runs which differ only by seed stand together."""

import json
import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from doomq.errors import InputError
from doomq.store.folder import RunFolder, read_index
from doomq.store.schema import StudyIndex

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
    label: str = ""  # what the study calls its cell

    @property
    def scenario(self) -> str:
        return " + ".join(own["scenario"]["name"] for own in (self.info, *self.info.get("others", [])))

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
                self.measure,
                self.info["scenario"],
                rules,
                [(own["scenario"], own["cfg"]) for own in self.info.get("others", [])],
                self.info.get("taught_from"),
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
    results: list[Result] = []
    problems: list[str] = []
    found: dict[Path, Path] = {}
    for path in paths:
        if not (runs := sorted(_find(path, 2, problems))):
            raise InputError("; ".join([f"{path} holds no runs", *problems[:1]]))
        found |= {run.resolve(): run for run in runs}
    indexes = {parent: _index(parent, problems) for parent in {path.parent for path in found}}
    for resolved, path in found.items():
        try:
            results.append(_read(RunFolder(path), resolved.name, indexes[resolved.parent]))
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
        """Two measures cannot share a figure or a baseline."""
        if len(measures[run.scenario]) == 1 or measures[run.scenario] - {"frags"} == {run.measure}:
            return run.scenario
        return f"{run.scenario} with bots" if run.measure == "frags" else f"{run.scenario} by {in_words(run.measure)}"

    scenarios: dict[str, list[Group]] = {section(run): [] for run in results}
    for runs in sorted(alike.values(), key=lambda runs: _order(runs[0].settings)):
        first, name = runs[0], runs[0].settings["name"]
        siblings = [r[0] for r in alike.values() if (section(r[0]), r[0].settings["name"]) == (section(first), name)]
        details = without_files("".join(f", {key} {show(first.settings[key])}" for key in differing_settings(siblings)))
        if given := next((run.label for run in runs if run.label), ""):
            alone = all(run.settings["name"] == name for run in results if section(run) == section(first))
            name, details = given if alone else f"{name}, {given}", ""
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
    return f"{value:.4g}" if isinstance(value, float) else str(value) or "default"


def in_words(measure: str) -> str:
    """A game variable keeps its own spelling."""
    return measure.replace("_", " ") if measure.islower() else measure


def aids_of(runs: Sequence[Result]) -> str:
    """In words. Seeds may differ, since each tries its teacher for itself."""
    lists = [run.info.get("aids") for run in runs]
    counts = Counter(aid for aids in lists for aid in (["unknown"] if aids is None else aids))
    return ", ".join(aid + f" ({n} of {len(runs)} seeds)" * (n < len(runs)) for aid, n in counts.items()) or "none"


def without_files(text: str) -> str:
    """With each part by its name alone."""
    return re.sub(r"[\w./-]+:(?=[^\W\d])", "", text)


def _order(settings: dict[str, Any]) -> tuple:
    return settings["name"], steps_per_update(settings["ratio"]), settings["learning_rate"], str(settings)


def _find(path: Path, depth: int, problems: list[str], root: Path | None = None) -> Iterator[Path]:
    root = root or path.resolve()
    if RunFolder(path).exists():
        yield path
    elif depth and path.is_dir():
        for child in (child for child in path.iterdir() if child.is_dir()):
            if child.resolve().is_relative_to(root):
                yield from _find(child, depth - 1, problems, root)
            else:
                problems.append(f"{child} is a link to outside the folder; to have it read, name it")


def _index(study: Path, problems: list[str]) -> StudyIndex:
    try:
        return read_index(study)
    except InputError as error:
        problems.append(str(error))
        return StudyIndex()


def _read(folder: RunFolder, name: str, index: StudyIndex) -> Result:
    info, rows, cell = folder.info(), defaultdict(list), index.cells.get(name, {})
    info.setdefault("measure", "return")
    for row in folder.read_metrics():
        rows[row["kind"]].append(row)
    summaries = filter(None, [info.get("eval"), *rows["test"], (info.get("diagnosis") or {}).get("random")])
    if not all(info["measure"] in own["mean"] and info["measure"] in own.get("std", own["mean"]) for own in summaries):
        raise InputError(f"{folder.path} is damaged: its scores lack its measure, {info['measure']!r:.80}")
    if info["status"] == "running" and folder.was_killed():
        info["status"] = "interrupted"
    # The baseline is the first cell of its scenario that has the baseline's values.
    wanted = index.baseline | {"scenario": cell.get("scenario")}
    fitting = (
        own for run, own in index.cells.items() if wanted.items() <= (own | {"label": index.labels.get(run)}).items()
    )
    baseline = cell == next(fitting, None)
    return Result(folder, info, folder.recipe().model_dump(), cell, rows, baseline, index.labels.get(name, ""))
