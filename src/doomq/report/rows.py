"""Runs as flat rows, for pandas and its like."""

import json
from pathlib import Path
from typing import Any

from doomq.errors import unknown
from doomq.files import user_path
from doomq.report.results import Result, aids_of, differing_settings, read_results

_KINDS = {"runs": None, "tests": "test", "episodes": "episode"}
_ALSO_MEASURED = {"steps"}


def table(source: str | Path, kind: str = "runs") -> list[dict[str, Any]]:
    """One row for each run, each evaluation during training, or each training episode, in a run, study or folder."""
    if kind not in _KINDS:
        raise unknown("kind of table", str(kind), _KINDS)
    runs, _ = read_results([user_path(source)])
    varying = list(dict.fromkeys([*(key for run in runs for key in run.cell), *differing_settings(runs)]))
    rows = [
        _identity(run, varying) | row
        for run in runs
        for row in (map(_flat, run.rows[_KINDS[kind] or ""]) if _KINDS[kind] else [_outcome(run)])
    ]
    columns = dict.fromkeys(key for row in rows for key in row)
    return [columns | row for row in rows]


def _identity(run: Result, varying: list[str]) -> dict[str, Any]:
    row = {
        "run": str(run.folder.path),
        "scenario": run.scenario,
        "recipe": run.settings["name"],
        "seed": run.info["seed"],
        "aids": aids_of([run]),
    } | ({"label": run.label} if run.label else {})
    for key in (key for key in varying if key not in row):
        value = run.settings.get(key, run.cell.get(key))
        if isinstance(value, dict):
            row |= {f"{key}.{entry.lower()}": _plain(inner) for entry, inner in value.items()}
        else:
            row[f"planned_{key}" if key in _ALSO_MEASURED else key] = _plain(value)
    return row


def _outcome(run: Result) -> dict[str, Any]:
    final = run.info.get("eval") or {}
    row = {key: run.info[key] for key in ("status", "steps", "updates", "seconds", "measure")}
    row |= {f"teacher_{key}": value for key, value in (run.info.get("teacher") or {}).items()}
    each = final.get("scenarios", {})
    row |= _flat(final | {"episodes": len(final.get("episodes", []))})
    for name, test in (each | run.info.get("tests", {})).items():
        row |= {f"{name}.{measure}": value for measure, value in test["mean"].items()}
    return row


def _flat(row: dict[str, Any]) -> dict[str, Any]:
    own = {
        "episode_seed" if key == "seed" else key: v
        for key, v in row.items()
        if key not in ("kind", "mean", "std", "scenarios")
    }
    return own | row.get("mean", {}) | {f"{measure}_std": value for measure, value in row.get("std", {}).items()}


def _plain(value: Any) -> Any:
    return json.dumps(value) if isinstance(value, list) else value
