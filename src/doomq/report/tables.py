"""The report's tables, and their CSV form."""

import csv
import io
import math
import re
from collections.abc import Sequence
from statistics import fmean
from typing import Any, NamedTuple

from doomq.recipe.loading import load_recipe
from doomq.report import scores
from doomq.report.findings import findings
from doomq.report.results import Group, Result, aids_of, differing_settings, in_words
from doomq.statistics import difference_interval, interquartile_mean, interval

_SHARES = ("died", "exit", "won")
_NEVER_NEGATIVE = re.compile(r"kills|tics|mean_health|shots|hits|deaths|ARMOR|AMMO\d|(?!.*FRAG)\w+COUNT|\w+_TAKEN")

# Akimov and Makarov: mean and standard deviation over 100 episodes, by (scenario, time limit, measure).
AKIMOV_COLUMNS = {
    "Basic": ("basic", None, "return"),
    "Defend the Center, kills": ("defend_the_center", None, "kills"),
    "Health Gathering": ("health_gathering", None, "return"),
    "Health Gathering Expanded": ("health_gathering", 10_000, "return"),
}
AKIMOV = {
    ("dqn", False): [(79.2, 9.8), (6.91, 1.9), (1262.0, 631.0), (1469.6, 1257.0)],
    ("drqn", False): [(13.5, 73.5), (8.53, 1.2), (1578.1, 665.9), (3173.5, 2842.3)],
    ("d4rqn", False): [(59.7, 37.5), (11.15, 1.32), (1890.0, 434.3), (4781.7, 2938.8)],
    ("d4rqn", True): [(53.9, 46.3), (11.3, 1.17), (2078.8, 144.5), (9291.4, 2231.2)],
    ("c51m", False): [(64.6, 24.3), (16.72, 2.0), (1451.7, 708.9), (2466.4, 1766.5)],
    ("c51m", True): [(56.2, 43.1), (16.2, 1.68), (1593.7, 702.3), (4138.4, 3634.6)],
}

# Aitchison: best learning rate, run score and stock reward, by ratio.
AITCHISON = {
    "4:1": (1.25e-5, 42, 1142),
    "2:1": (2.5e-5, 41, 1132),
    "1:1": (5e-5, 42, 1163),
    "1:2": (2e-4, 41, 1129),
    "1:4": (4e-4, 38, 1015),
    "1:8": (2e-4, 31, 903),
    "1:16": (4e-4, 24, 699),
    "1:32": (2e-4, 18, 538),
}


class Table(NamedTuple):
    name: str
    title: str
    note: str
    header: list[str]
    rows: list[list[Any]]

    def to_csv(self) -> str:
        text = io.StringIO()
        csv.writer(text).writerows([[_inert(cell) for cell in row] for row in [self.header, *self.rows]])
        return text.getvalue()


def _inert(cell: Any) -> Any:
    """Text that a spreadsheet would take for a formula, or a ratio for a time of day, gets a leading apostrophe."""
    if not isinstance(cell, str):
        return cell
    risky = cell.lstrip().startswith(("=", "+", "-", "@")) or cell.startswith(("\t", "\r"))
    return f"'{cell}" if risky or (":" in cell and cell.replace(":", "").isdigit()) else cell


def _mean(values: Sequence[float]) -> float | None:
    return fmean(values) if values else None


def _interval(values: Sequence[float], measure: str, trim: float = 0.0) -> tuple[float | None, float | None]:
    """Cut to what the measure can be, which loses none of its coverage."""
    if not (span := interval(values, trim)):
        return None, None
    low = 0.0 if _NEVER_NEGATIVE.fullmatch(measure) or measure in _SHARES else -math.inf
    return max(span[0], min(low, *values)), min(span[1], max(1.0 if measure in _SHARES else math.inf, *values))


def _size(group: Group) -> str:
    """How a paper's recipe was cut down, if it was."""
    settings = group.settings
    if not settings["full_steps"]:
        return "-"
    if settings["name"] in ("dqn", "drqn", "d4rqn", "c51m", *scores.AITCHISON_RECIPES):
        full = load_recipe(settings["name"], group.runs[0].scenario).model_dump()
        if any(settings[key] != full[key] for key in ("picture", "convolutions", "dense", "memory", "batch")):
            return "reduced"
    return "scaled" if settings["steps"] < settings["full_steps"] else "full"


def summary(scenarios: dict[str, list[Group]]) -> Table:
    rows = []
    for scenario, groups in scenarios.items():
        for group in groups:
            measure = group.measure
            finals = scores.final_scores(group, measure)
            rows.append([
                scenario, group.label, aids_of(group.runs), _size(group), f"{len(finals)} of {len(group.runs)}",
                in_words(measure), _mean(finals), *_interval(finals, measure),
                _mean(scores.final_scores(group, "return")),
                group.settings["steps"], _mean([run.info["seconds"] for run in group.finished]),
            ])  # fmt: skip
    header = ["scenario", "agent", "aids", "size", "seeds done", "measure", "mean", "95% low", "95% high", "return"]
    note = "Final weights on fresh episodes, on the scenario's own reward. Intervals are bootstrapped over seeds."
    return Table("summary", "Results", note, [*header, "steps", "seconds"], rows)


def comparison(scenarios: dict[str, list[Group]]) -> Table:
    rows = []
    for scenario, groups in scenarios.items():
        done, measure = [group for group in groups if group.finished], groups[0].measure
        if len(done) < 2:
            continue
        baseline = next((group for group in done if group.runs[0].baseline), done[0])
        theirs = scores.final_scores(baseline, measure)
        for group in done:
            ours = scores.final_scores(group, measure)
            span = None if group is baseline else difference_interval(ours, theirs)
            verdict = "better" if span and span[0] > 0 else "worse" if span and span[1] < 0 else "cannot tell"
            rows.append([
                scenario, group.label, "baseline" if group is baseline else verdict, in_words(measure), len(ours),
                interquartile_mean(ours), *_interval(ours, measure, 0.25),
                interquartile_mean(ours) - interquartile_mean(theirs), *(span or (None, None)),
            ])  # fmt: skip
    header = ["scenario", "agent", "verdict", "measure", "seeds", "interquartile mean", "95% low", "95% high"]
    header += ["difference", "difference low", "difference high"]
    note = "Over seeds, against a baseline. Among many comparisons, one in twenty will look real by chance."
    return Table("comparison", "Did it help?", note, header, rows)


def diagnoses(scenarios: dict[str, list[Group]]) -> Table:
    rows = [
        [scenario, group.label, run.info["seed"], " ".join(sentences)]
        for scenario, groups in scenarios.items()
        for group in groups
        for run in group.runs
        if (sentences := list(findings(run)))
    ]
    return Table("diagnoses", "Is it learning?", "", ["scenario", "agent", "seed", "finding"], rows)


def teachers(scenarios: dict[str, list[Group]]) -> Table:
    rows = [
        [
            scenario, group.label, run.info["seed"], trial["name"], "taught" if trial["kept"] else "sent away",
            in_words(run.measure), trial["score"], trial["random"], trial["episodes"],
        ]
        for scenario, groups in scenarios.items()
        for group in groups
        for run in group.runs
        if (trial := run.info.get("teacher"))
    ]  # fmt: skip
    header = ["scenario", "agent", "seed", "teacher", "outcome", "measure", "its own score", "random play", "episodes"]
    note = "A teacher first plays by itself, and is sent away unless it clearly beats random play."
    return Table("teachers", "Teachers", note, header, rows)


def akimov(scenarios: dict[str, list[Group]]) -> Table:
    rows = []
    for column, (title, (scenario, tics, measure)) in enumerate(AKIMOV_COLUMNS.items()):
        for (name, dropout), figures in AKIMOV.items():
            for group in (group for group in scenarios.get(scenario, []) if group.settings["name"] == name):
                tests = [test for run in group.runs if (test := scores.evaluation_under(run, tics, dropout))]
                if tests:
                    ours = [fmean(test[moment][measure] for test in tests) for moment in ("mean", "std")]
                    agent = group.label.replace(name, name.upper() + "d" * dropout, 1)
                    rows.append([title, agent, _size(group), len(tests), *ours, *figures[column]])
    header = ["task", "agent", "size", "seeds", "mean", "std", "published mean", "published std"]
    note = "Standard deviations are over episodes. A final d means tested with dropout on."
    return Table("akimov-table-2", "Akimov and Makarov, Table 2", note, header, rows)


def aitchison(scenarios: dict[str, list[Group]]) -> Table:
    groups = [g for g in scenarios.get("health_gathering_supreme", []) if scores.uses_run_score(g) and g.finished]
    rows = [
        [
            name, group.settings["ratio"], size, len(group.finished), group.settings["learning_rate"],
            _mean(scores.run_scores(group, "mean_health")), _mean(scores.run_scores(group, "return")),
            _mean(scores.final_scores(group, "mean_health")),
            *AITCHISON.get(group.settings["ratio"], (None, None, None)),
        ]
        for name, size in sorted({(g.settings["name"], _size(g)) for g in groups})
        for group in scores.best_per_ratio([g for g in groups if (g.settings["name"], _size(g)) == (name, size)])
    ]  # fmt: skip
    header = ["recipe", "ratio", "size", "seeds", "best rate", "run score", "reward", "final mean health"]
    header += ["published rate", "published score", "published reward"]
    note = "The run score picks the best tenth of the smoothed tests, so it flatters; the final one does not."
    return Table("aitchison-table-2", "Aitchison, Table 2", note, header, rows)


def differences(scenarios: dict[str, list[Group]]) -> Table:
    keys = {key: None for groups in scenarios.values() for key in differing_settings([g.runs[0] for g in groups])}
    rows = [
        [scenario, group.label, *(_plain(group.settings[key]) for key in keys)]
        for scenario, groups in scenarios.items()
        for group in groups
    ]
    return Table("differences", "What differs between the runs", "", ["scenario", "agent", *keys], rows if keys else [])


def by_scenario(scenarios: dict[str, list[Group]]) -> Table:
    rows = []
    for group in (group for groups in scenarios.values() for group in groups):
        finals = [run.info["eval"].get("scenarios", {}) for run in group.finished]
        for name in dict.fromkeys(name for final in finals for name in final):
            means = [final[name]["mean"][group.measure] for final in finals if name in final]
            rows.append([name, group.label, len(means), in_words(group.measure), fmean(means), min(means), max(means)])
    header = ["scenario", "agent", "seeds", "measure", "mean", "worst seed", "best seed"]
    return Table("by-scenario", "Each scenario", "Of the agents that trained on several.", header, rows)


def runs(results: Sequence[Result]) -> Table:
    rows, measures = [], dict.fromkeys(["return", "kills", "mean_health", *(run.measure for run in results)])
    for run in results:
        info, result, hardware = run.info, run.info.get("eval") or {}, run.info.get("hardware", {})
        means = [result.get("mean", {}).get(measure) for measure in measures]
        tests = {name: test["mean"].get(run.measure, math.nan) for name, test in info.get("tests", {}).items()}
        extra = "; ".join(f"{name}: {in_words(run.measure)} {score:.5g}" for name, score in tests.items())
        rows.append([
            run.folder.path.resolve().name, *(info[key] for key in ("seed", "status", "steps", "updates", "seconds")),
            len(result.get("episodes", [])), *means, result.get("kills_per_shot"), extra,
            ", ".join(f"{key} {value}" for key, value in hardware.items()), info.get("error") or "",
        ])  # fmt: skip
    header = ["run", "seed", "status", "steps", "updates", "seconds", "episodes", *map(in_words, measures)]
    return Table("runs", "Every run", "", [*header, "kills per shot", "extra tests", "hardware", "error"], rows)


def _plain(value: Any) -> Any:
    return value if type(value) in (int, float) else str(value)
