"""A study's file, and the runs that it asks for."""

import hashlib
import itertools
import json
import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from doomq.build import Blueprint, build
from doomq.bundled import bundled_scenarios, bundled_studies
from doomq.env.scenario import Scenario, load_scenario
from doomq.errors import InputError, unknown
from doomq.files import canonical, place, user_path
from doomq.plugins.capture import anchored
from doomq.recipe.explain import explain
from doomq.recipe.loading import NAMED, Layer, merge, named_recipes, validate
from doomq.recipe.settings import MAX_TICS, Real, Recipe, Whole
from doomq.recipe.toml import Entries, flattened, read_toml, unique
from doomq.report.results import without_files
from doomq.seeds import EVALUATION
from doomq.store.folder import slug
from doomq.training.plan import layers_for, plan_run

log = logging.getLogger("doomq")
MAX_RUNS = 10_000


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class ExtraTest(_Strict):
    """A further evaluation of each finished run that it applies to."""

    scenarios: list[str] = []
    dropout: bool = False
    tics: Whole | None = Field(None, ge=1, le=MAX_TICS)
    epsilon: Real | None = Field(None, ge=0, le=1)


class RateRule(_Strict):
    """learning_rate = rate × (steps per update ÷ those of `ratio`) × 2^k."""

    rate: Real = Field(gt=0)
    ratio: str = "1:1"

    def at(self, recipe: Recipe, k: float) -> float:
        return self.rate * float(validate({"ratio": self.ratio}).updates_per_step / recipe.updates_per_step) * 2**k


class StudyFile(_Strict):
    about: str = ""
    scenarios: list[str] = Field(min_length=1)
    recipes: list[str] = Field(["fast"], min_length=1)
    seeds: list[Annotated[Whole, Field(ge=0, lt=len(EVALUATION))]] = Field([0], min_length=1)
    settings: dict[str, Any] = {}
    grid: dict[str, Any] = {}
    cells: list[dict[str, Any]] = []
    baseline: dict[str, Any] = {}
    rate_follows_ratio: RateRule | None = None
    tests: dict[str, ExtraTest] = {}


@dataclass(frozen=True)
class Job:
    name: str  # of its folder, which keeps it when the study grows
    cell: dict[str, Any]
    label: str  # what the study calls the cell, if anything
    seed: int
    recipe: str  # its name or its file
    blueprint: Blueprint
    tests: dict[str, dict[str, Any]]
    chosen: frozenset[str]  # the settings and entries that the user gives; the rest are a named recipe's or defaults
    device: str = "auto"


def find_study(source: str | Path) -> Path:
    path = bundled_studies().get(canonical(str(source))) or user_path(source)
    if not path.is_file() and not canonical(str(source)).endswith(".toml"):
        raise unknown("study", str(source), bundled_studies())
    return path


def read_study(path: Path, overrides: Mapping[str, Any]) -> StudyFile:
    """An override replaces one of the study's own keys, or else fixes a setting for every run."""
    table = unique(read_toml(path).items(), path)
    for key, value in overrides.items():
        if canonical(key) in ("scenarios", "recipes", "seeds"):
            table[canonical(key)] = (
                value if isinstance(value, list) else list(value) if isinstance(value, tuple | range) else [value]
            )
    for key in table.keys() - StudyFile.model_fields.keys():
        raise InputError(f"{place(path, key)}{unknown('study key', key, StudyFile.model_fields)}")
    try:
        study = StudyFile.model_validate(table)
    except ValidationError as error:
        key = str(error.errors()[0]["loc"][0])
        raise InputError(f"{place(path, key)}{key} {explain(error, StudyFile)}") from None
    study.settings, study.grid = (
        anchored(flattened(table.get("settings", {}), path), path.parent),
        anchored(_grid(path, table.get("grid", {})), path.parent),
    )
    study.cells = [anchored(flattened(cell, path), path.parent) for cell in table.get("cells", [])]
    if "label" in (*study.settings, *study.grid, *flattened(overrides, None)):
        raise InputError(f"{place(path, 'label')}a label names one cell, so it goes in an entry of cells")
    for key in study.settings.keys() & study.grid.keys():
        log.warning("%s%s is in the grid, so only cells without it take the value in settings", place(path, key), key)
    for key, value in flattened(overrides, None).items():
        if key in ("scenarios", "recipes", "seeds"):
            continue
        if key in StudyFile.model_fields and key not in Recipe.model_fields:
            raise InputError(f"--set cannot change {key}; it takes scenarios, recipes, seeds or a setting")
        study.settings = {name: old for name, old in study.settings.items() if name != key} | {key: value}
        for point, fixed in [(study.grid, [value]), *((cell, value) for cell in study.cells)]:
            point.update({key: fixed} if key in point else {})
    return study


def _grid(path: Path, written: Mapping[str, Any]) -> dict[str, list[Any]]:
    """`shaping.HEALTH = [0, 1]` varies that entry, with quotes round the key or without."""
    grid = flattened(
        {key: Entries(value) if isinstance(value, dict) else value for key, value in written.items()}, path
    )
    for key, values in grid.items():
        if not isinstance(values, list) or not values:
            raise InputError(f"{place(path, key)}the grid has no values for {key}; write them as a list")
        if len(values) > MAX_RUNS or any(value in values[:index] for index, value in enumerate(values)):
            raise InputError(f"{place(path, key)}the grid has too many values for {key}, or one of them twice")
    return grid


def plan_jobs(path: Path, study: StudyFile, only: Mapping[str, list[Any]]) -> list[Job]:
    """Every run of the grid, validated. `only` keeps those with one of the listed values for each key."""
    size = (math.prod(map(len, study.grid.values())) + len(study.cells)) * len(study.seeds)
    if (size := size * len(study.scenarios) * len(study.recipes)) > MAX_RUNS:
        raise InputError(f"{path}: {size:,} runs are over the limit of {MAX_RUNS:,}")
    points = [dict(zip(study.grid, values, strict=True)) for values in itertools.product(*study.grid.values())]
    points = study.cells if study.cells and not study.grid else points + study.cells
    jobs: dict[tuple[str, int], Job] = {}
    try:
        scenarios = {name: load_scenario(_beside(path, name, bundled_scenarios())) for name in study.scenarios}
        for name in (name for test in study.tests.values() for name in test.scenarios):
            load_scenario(_beside(path, name, bundled_scenarios()))
        for seed, scenario, recipe, point in itertools.product(study.seeds, scenarios, study.recipes, points):
            job = plan_job(study, scenarios[scenario], _beside(path, recipe, named_recipes()), point, seed)
            twin = jobs.setdefault((cell_key(job.cell), seed), job)
            if twin.blueprint != job.blueprint:
                raise InputError(f"two scenarios or recipes share a name, so two runs would both be {job.name}")
            if job.label and twin.label not in ("", job.label):
                raise InputError(f"the cells {twin.label!r} and {job.label!r} have the same settings")
            if job.label:  # a cell may give a name to a point of the grid
                jobs[cell_key(job.cell), seed] = job
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    for name in study.tests.keys() - {name for job in jobs.values() for name in job.tests}:
        log.warning("%sno run takes the test %s: see its scenarios and dropout", place(path, name), name)
    labelled: dict[tuple[str, ...], dict[str, Any]] = {}
    for job in (job for job in jobs.values() if job.label):
        if labelled.setdefault((job.cell["scenario"], job.cell["recipe"], job.label), job.cell) != job.cell:
            raise InputError(f"{place(path, 'cells')}two cells have the label {job.label!r}")
    study.baseline = flattened(study.baseline, path)
    if study.baseline:
        first = _pick(list(jobs.values()), {key: [value] for key, value in study.baseline.items()}, "baseline")[0]
        spelt = first.cell | {"label": first.label}  # as the index has it
        study.baseline = {key: spelt.get(key) for key in study.baseline if key != "seed"}
    return _pick(list(jobs.values()), flattened(only, None), "--only")


def plan_job(study: StudyFile, scenario: Scenario, recipe: str, point: dict[str, Any], seed: int) -> Job:
    point = dict(point)
    if not isinstance(label := point.pop("label", ""), str) or not label.isprintable():
        raise InputError(f"a cell's label is one line of text in quotes, not {label!r:.80}")
    settings = study.settings | point
    if study.rate_follows_ratio:
        k = settings.pop("k", 0)
        if type(k) not in (int, float) or not abs(k) <= 64:
            raise InputError(f"k must be a number from -64 to 64, not {k!r}")
        if "learning_rate" in settings:
            raise InputError("learning_rate is set, and so is rate_follows_ratio; vary k instead")
    layers = [*layers_for(scenario, recipe, settings), Layer(settings)]
    if study.rate_follows_ratio:
        settings["learning_rate"] = study.rate_follows_ratio.at(validate(*merge(layers)), k)
    blueprint = plan_run(scenario, recipe, settings)
    own = [layer for layer in layers if not layer.path or layer.path.parent != NAMED]
    chosen = frozenset(key for layer in own for key in flattened(layer.settings, layer.path))
    resolved = {key: getattr(blueprint.recipe, key) if key in Recipe.model_fields else v for key, v in point.items()}
    cell = {"scenario": scenario.name, "recipe": blueprint.recipe.name, **resolved}
    tests = {
        name: test.model_dump(exclude={"scenarios"})
        for name, test in study.tests.items()
        if (blueprint.recipe.dropout or not test.dropout)
        and (not test.scenarios or canonical(scenario.name) in (canonical(Path(s).stem) for s in test.scenarios))
    }
    return Job(_run_name(cell, label, seed), cell, label, seed, recipe, blueprint, tests, chosen)


def with_settings(study: StudyFile, job: Job, settings: dict[str, Any]) -> Job:
    recipe = validate(settings)
    if study.rate_follows_ratio:
        rate = study.rate_follows_ratio.at(recipe, (study.settings | job.cell).get("k", 0))
        recipe = validate(settings | {"learning_rate": rate})
    return replace(job, blueprint=build(job.blueprint.scenario, recipe, job.blueprint.code))


def cell_key(cell: dict[str, Any]) -> str:
    return json.dumps(cell, sort_keys=True, default=str)


def _run_name(cell: dict[str, Any], label: str, seed: int) -> str:
    """Readable, with a digest because making it safe for a file system can merge two cells' names."""
    words = [cell["recipe"], cell["scenario"], *[label] * bool(label)]
    for key in [] if label else sorted(cell.keys() - {"recipe", "scenario"}):
        words.append(f"{key}={without_files(str(cell[key]))}".replace(":", "to"))
    digest = hashlib.sha256(cell_key(cell).encode()).hexdigest()[:6]
    return f"{slug('-'.join(words))}-{digest}-seed{seed}"


def _pick(jobs: list[Job], only: Mapping[str, list[Any]], asker: str) -> list[Job]:
    def spelling(value: Any) -> Any:
        return canonical(value) if isinstance(value, str) else value

    for key, values in only.items():
        described = [
            (job, {**job.cell, "seed": job.seed} | ({"label": job.label} if job.label else {})) for job in jobs
        ]
        if key not in (keys := {key for _, cell in described for key in cell}):
            raise unknown(f"key for {asker}", key, keys)
        jobs = [job for job, cell in described if spelling(cell.get(key)) in map(spelling, values)]
        if not jobs:
            raise unknown(f"value for {asker} {key}", str(values[0]), {str(cell.get(key)) for _, cell in described})
    return jobs


def _beside(study: Path, name: str, known: Any) -> str:
    """A bundled name as it is; a file's path from the study's folder."""
    file = study.parent / user_path(name)
    return str(file) if canonical(name) not in known and (file.suffix or file.is_file()) else name
