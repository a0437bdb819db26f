"""The fields that readers rely on in stored JSON, so that a damaged file gets a message and not a traceback."""

import json
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, StringConstraints, TypeAdapter, ValidationError

from doomq.store.migrations import FORMAT


class _Shape(BaseModel):
    model_config = ConfigDict(strict=True)


class _Evaluation(_Shape):
    episodes: list
    mean: dict[str, float]
    std: dict[str, float]

    def model_post_init(self, _: Any) -> None:
        if missing := {"return", "kills", "mean_health"} - (self.mean.keys() & self.std.keys()):
            raise ValueError(f"it lacks {min(missing)}")


class _ExtraTest(_Evaluation):
    options: dict


class _Random(_Evaluation):
    episodes: int  # type: ignore[assignment]


class _Path(_Shape):
    map: str
    points: list[list[int]]


class _Diagnosis(_Shape):
    paths: list[_Path] = []
    random: _Random
    predicted: list[float]
    followed: list[float]
    terms: dict[str, float]
    choices: dict[str, int]
    steps: int


class _Named(_Shape):
    name: str


class _Teacher(_Named):
    score: float
    random: float
    episodes: int
    kept: bool


class _Scenario(_Named):
    bundled: bool
    hashes: dict[str, str]


class _Versions(_Shape):
    doomq: str
    vizdoom: str


class _Other(_Shape):
    scenario: _Scenario
    versions: _Versions
    cfg: dict


class _Survey(_Shape):
    steps: int
    places: int
    goal_at: int | None


class _Drawing(_Shape):
    walls: list[tuple[float, float, float, float]]
    places: list[tuple[float, float]]
    route: list[tuple[float, float]]


DRAWINGS = TypeAdapter(dict[str, _Drawing])


class AnyRun(_Shape):
    format: int
    seed: int
    scenario: _Named
    measure: str = "return"
    aids: list[str] | None = None
    teacher: _Teacher | None = None
    status: str
    steps: int
    updates: int
    seconds: float
    eval: _Evaluation | None = None
    tests: dict[str, _ExtraTest] = {}
    diagnosis: _Diagnosis | None = None
    hardware: dict = {}
    code: dict[str, str] = {}
    others: list[_Other] = []
    init: dict = {}
    search: dict[str, _Survey] = {}
    cfg: dict = {}


class ResumableRun(AnyRun):
    scenario: _Scenario
    device: str
    versions: _Versions


class StudyIndex(_Shape):
    """Its tables go by the names of the runs' folders, which are never paths."""

    format: int = FORMAT
    name: str = ""
    about: str = ""
    baseline: dict[str, Any] = {}
    cells: dict[Annotated[str, StringConstraints(pattern=r"^[^./\x00][^/\x00]{0,200}$")], dict[str, Any]] = {}
    labels: dict[str, str] = {}
    chosen: dict[str, list[str]] = {}


class _Episode(_Shape):
    steps: int


class _Progress(_Episode):
    updates: int
    seconds: float
    loss: float | None


class _Test(_Episode):
    seconds: float
    mean: dict[str, float]


_ROWS: dict[str, type[BaseModel]] = {"episode": _Episode, "progress": _Progress, "test": _Test}


def problem(shape: type[BaseModel], content: dict[str, Any]) -> str | None:
    try:
        shape.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        return f"{'.'.join(map(str, first['loc']))}: {first['msg'].lower()}"
    return None


def metrics_row(line: bytes) -> dict[str, Any]:
    row = json.loads(line)
    if not isinstance(row, dict) or not isinstance(row.get("kind"), str):
        raise ValueError("it has no kind")
    if why := problem(_ROWS.get(row["kind"], _Episode), row):
        raise ValueError(why)
    measures = {"episode": (row, ["return"]), "test": (row.get("mean"), ["return", "kills", "mean_health"])}
    numbers, needed = measures.get(row["kind"], ({}, []))
    for name in (name for name in needed if not isinstance(numbers.get(name), int | float)):  # type: ignore[union-attr]
        raise ValueError(f"it has no {name}")
    return row
