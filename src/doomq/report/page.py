"""One self-contained page, with its tables and figures also as files beside it."""

import base64
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jinja2

from doomq.errors import InputError
from doomq.files import refuse_links, write_atomically
from doomq.report import figures, tables
from doomq.report.results import Group, Result, group_by_scenario, read_results
from doomq.store.folder import slug


def write_report(folders: Sequence[Path], page: Path, wait_for_video: Callable[[], object] = lambda: None) -> None:
    if page.suffix.lower() not in (".html", ".htm") or page.is_dir():
        raise InputError(f"{page}: the report's name must end in .html")
    refuse_links(beside := page.with_name(f"{page.stem}-files"))
    results, problems = read_results(folders)
    scenarios = group_by_scenario(results)
    makers = (
        tables.comparison,
        tables.summary,
        tables.by_scenario,
        tables.diagnoses,
        tables.teachers,
        tables.akimov,
        tables.aitchison,
    )
    leading = [make(scenarios) for make in makers]
    trailing = [tables.differences(scenarios), tables.runs(results)]
    plots = {scenario: figures.scenario_figures(groups) for scenario, groups in scenarios.items()}

    beside.mkdir(parents=True, exist_ok=True)
    for table in (table for table in leading + trailing if table.rows):
        # With a byte-order mark, which is how spreadsheets recognise UTF-8.
        write_atomically(beside / f"{table.name}.csv", table.to_csv().encode("utf-8-sig"))
    for scenario in plots:
        for plot in plots[scenario]:
            write_atomically(beside / f"{slug(scenario)}-{plot.name}.svg", plot.svg)

    wait_for_video()
    environment = jinja2.Environment(loader=jinja2.PackageLoader("doomq.report"), autoescape=True)
    environment.filters |= {"data_url": _data_url, "cell": _cell, "slug": slug}
    sections = [
        {
            "name": name,
            "plots": plots[name],
            "groups": len(groups),
            "shown": len(figures.curves_shown(groups)),
            "filmed": _best_filmed(groups),
        }
        for name, groups in scenarios.items()
    ]
    html = environment.get_template("page.html").render(
        title=", ".join(folder.resolve().name for folder in folders),
        statuses=[run.info["status"] for run in results],
        problems=problems,
        leading=leading,
        sections=sections,
        trailing=trailing,
    )
    write_atomically(page, html.encode())


def _best_filmed(groups: list[Group]) -> Result | None:
    filmed = [run for group in groups for run in group.finished if run.folder.video.is_file()]
    return max(filmed, key=lambda run: run.info["eval"]["mean"][run.measure], default=None)


def _data_url(content: bytes | str, kind: str) -> str:
    raw = content.encode("utf-8-sig") if isinstance(content, str) else content
    return f"data:{kind};base64,{base64.b64encode(raw).decode()}"


def _cell(value: Any) -> str:
    if type(value) is int or (type(value) is float and abs(value) >= 1000):
        return f"{value:,.0f}"
    return f"{value:.4g}" if type(value) is float else "" if value is None else str(value)
