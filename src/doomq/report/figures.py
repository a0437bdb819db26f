"""The report's figures, as SVG."""

import io
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from doomq.bundled import followed_by
from doomq.report import scores
from doomq.report.results import Group, Result, in_words, show
from doomq.report.scores import smooth
from doomq.store.folder import slug
from doomq.store.schema import DRAWINGS

MOST_CURVES = 10
MOST_BARS = 32
POINTS = 120
_STYLE = {
    "text.parse_math": False,  # a $ in a name is a $
    "svg.fonttype": "none",
    "svg.hashsalt": "doomq",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
}

Curve = tuple[Sequence[float], Sequence[float]]


class Plot(NamedTuple):
    name: str
    caption: str
    svg: bytes


def scenario_figures(groups: list[Group]) -> list[Plot]:
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        return [plot for plot in _figures(groups) if plot]


def curves_shown(groups: list[Group]) -> list[Group]:
    """All of them if they are few; else each ratio's best, or else the best overall."""
    if len(groups) > MOST_CURVES and len({group.settings["ratio"] for group in groups}) > 1:
        groups = scores.best_per_ratio(groups)
    return groups if len(groups) <= MOST_CURVES else sorted(groups, key=scores.standing)[-MOST_CURVES:]


def _figures(groups: list[Group]) -> Iterator[Plot | None]:
    measure = groups[0].measure
    shown = curves_shown(groups)
    colours = {id(group): f"C{number}" for number, group in enumerate(shown)}

    def tests(x: Callable[[Result, dict], float]) -> Callable[[Result], Curve]:
        return lambda run: ([x(run, t) for t in run.rows["test"]], [t["mean"][measure] for t in run.rows["test"]])

    def plot(
        name: str, caption: str, axes: tuple[str, str], curve: Callable[[Result], Curve], **how: Any
    ) -> Plot | None:
        chosen = [
            g for g in shown if name[:4] != "loss" or (g.settings["head"] == "scalar") == (name == "loss-squared")
        ]
        return _curves(name, caption, axes, [(group, colours[id(group)]) for group in chosen], curve, **how)

    yield _heat_map(groups, measure)
    label, by_steps = f"test {in_words(measure)}", tests(lambda _, test: test["steps"])
    tested = f"Mean {in_words(measure)} in the tests during training, by".replace("Mean mean", "Mean")
    for name, by, unit, curve in [
        ("smoothed", "steps, smoothed (0.8) over the faded raw curve", "steps", by_steps),
        ("by-steps", "steps", "steps", by_steps),
        ("by-tics", "game time", "tics", tests(lambda run, test: _tics_at(run, test["steps"]))),
        ("by-time", "training time", "seconds", tests(lambda _, test: test["seconds"])),
    ]:
        yield plot(
            f"tests-{name}", f"{tested} {by}.", (unit, label), curve, smoothed=name == "smoothed", measure=measure
        )
    for own in dict.fromkeys([measure, followed_by(measure)]):
        name, words = f"training-{slug(own)}", in_words(own)
        caption = f"The {words} of training episodes, averaged in bins, by"
        yield plot(name, f"{caption} steps.", ("steps", words), partial(_episodes, measure=own), measure=own)
        by_time = partial(_episodes_by_time, measure=own)
        yield plot(f"{name}-by-time", f"{caption} training time.", ("seconds", words), by_time, measure=own)
    yield from _diagnosis(shown)
    for name, kind in [("loss-squared", "squared error"), ("loss-cross-entropy", "cross-entropy")]:
        yield plot(name, f"The learner's loss ({kind}), smoothed (0.99) over updates.", ("updates", kind), _losses)
    rows = (row for group in shown for run in group.runs for row in run.rows["progress"])
    for name in dict.fromkeys(name for row in rows for name in row.get("losses", {})):
        caption = f"The further loss “{name}”, smoothed (0.99) over updates."
        yield plot(f"further-loss-{slug(name)}", caption, ("updates", name), partial(_losses, name=name))


def _diagnosis(groups: list[Group]) -> Iterator[Plot]:
    """Of one run: the first of the best group."""
    ranked = sorted(groups, key=scores.standing, reverse=True)
    diagnosed = [(group, run) for group in ranked for run in group.runs if run.info.get("diagnosis")]
    for group, run in diagnosed[:1]:
        seen, whose = run.info["diagnosis"], f"{group.label}, seed {run.info['seed']}"
        for name, figure in _maps(run):
            yield Plot(f"map-{slug(name)}", f"{name} from above ({whose}).", _svg(figure))
        figure, axes = _canvas("discounted training reward that followed", "predicted value", height=3.4)
        axes.plot(seen["followed"], seen["predicted"], ".", alpha=0.5)
        middle = float(np.mean(seen["followed"]))
        axes.axline((middle, middle), slope=1, color="grey", linestyle=":")
        caption = "The values that the agent predicted, against what followed. They should lie around the dotted line"
        yield Plot("values", f"{caption} ({whose}).", _svg(figure))
        for name, caption, total in [
            ("terms", "Each term's share of the training reward, by size", sum(seen["terms"].values())),
            ("choices", "The share of steps in which each action is chosen", seen["steps"]),
        ]:
            shares = dict(sorted(seen[name].items(), key=lambda pair: -pair[1])[:MOST_BARS])
            figure, axes = _canvas("%", "", height=1.2 + 0.18 * len(shares))
            axes.barh(list(shares)[::-1], [100 * size / (total or 1) for size in shares.values()][::-1])
            yield Plot(name, f"{caption} ({whose}).", _svg(figure))


def _tics_at(run: Result, steps: int) -> float:
    """An episode's last step may be short."""
    skip = run.settings["frame_skip"]
    return steps * skip - sum(-row.get("tics", 0) % skip for row in run.rows["episode"] if row["steps"] <= steps)


def _episodes(run: Result, measure: str) -> Curve:
    rows = [row for row in run.rows["episode"] if isinstance(row.get(measure), int | float)]
    points = np.array([(row["steps"], row[measure]) for row in rows]).reshape(-1, 2)
    bins = np.array_split(points, max(1, min(POINTS, len(points) // 8)))
    means = np.array([part.mean(0) for part in bins if len(part)]).reshape(-1, 2)
    return means[:, 0].tolist(), means[:, 1].tolist()


def _episodes_by_time(run: Result, measure: str) -> Curve:
    """Episodes carry no time of their own, so it comes from the progress rows around them."""
    steps, means = _episodes(run, measure)
    clock = np.array([(0, 0), *((row["steps"], row["seconds"]) for row in run.rows["progress"])])
    return np.interp(steps, *clock.T).tolist(), means


def _losses(run: Result, name: str | None = None) -> Curve:
    points = [
        (row["updates"], row.get("losses", {}).get(name) if name else row["loss"]) for row in run.rows["progress"]
    ]
    return [x for x, loss in points if loss is not None], [loss for _, loss in points if loss is not None]


def _curves(
    name: str,
    caption: str,
    labels: tuple[str, str],
    groups: list[tuple[Group, str]],
    curve: Callable[[Result], Curve],
    smoothed: bool = False,
    measure: str | None = None,
) -> Plot | None:
    figure, axes = _canvas(*labels, height=3.2 + 0.17 * len(groups))
    lines, names, banded = [], [], False
    for group, colour in groups:
        curves = [(x, y) for x, y in map(curve, group.runs) if len(x)]
        if not curves:
            continue
        # Only as far as every seed has come, so that each point averages the same seeds.
        x = min((x for x, _ in curves), key=lambda x: x[-1])
        seeds = np.array([np.interp(x, *one) for one in curves])
        mean = seeds.mean(0).tolist()
        if smoothed:
            axes.plot(x, mean, color=colour, alpha=0.25, linewidth=1)
        lines += axes.plot(x, smooth(mean) if smoothed else mean, color=colour, marker="o" * (len(x) < 8), markersize=3)
        names.append(f"{group.label[:70]} (seeds: {len(curves)})")
        if len(curves) > 1:
            banded, seeds = True, np.array([smooth(one) for one in seeds]) if smoothed else seeds
            axes.fill_between(x, seeds.min(0), seeds.max(0), color=colour, alpha=0.15, linewidth=0)
    if not lines:
        return None
    seen = [run.info["diagnosis"] for group, _ in groups for run in group.runs if run.info.get("diagnosis")]
    if random := [own["random"]["mean"][measure] for own in seen if measure in own["random"]["mean"]]:
        lines.append(axes.axhline(float(np.mean(random)), color="grey", linestyle=":"))
        names.append("random play")
    axes.grid(alpha=0.2)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    figure.legend(lines, names, loc="outside lower left", frameon=False, fontsize=8)
    band = " A line is the mean over seeds, in a band from the worst seed to the best."
    return Plot(name, caption + band * banded, _svg(figure))


def _heat_map(groups: list[Group], measure: str) -> Plot | None:
    by_k = all("k" in group.runs[0].cell for group in groups)
    cells = {
        (group.settings["ratio"], group.runs[0].cell["k"] if by_k else group.settings["learning_rate"]): group
        for group in groups
    }
    ratios, rates = list(dict.fromkeys(ratio for ratio, _ in cells)), sorted({rate for _, rate in cells})
    if len(cells) < len(groups) or min(len(ratios), len(rates)) < 2:
        return None
    grid = np.full((len(rates), len(ratios)), np.nan)
    for (ratio, rate), group in cells.items():
        grid[rates.index(rate), ratios.index(ratio)] = scores.standing(group)
    known = np.isfinite(grid)
    if not known.any():
        return None
    figure, axes = _canvas("ratio (updates : steps)", "k (rate × 2^k)" if by_k else "learning rate", height=4)
    axes.pcolormesh(np.ma.masked_invalid(grid), cmap="viridis")
    for row, column in np.argwhere(known):
        colour = "black" if grid[row, column] > grid[known].min() + 0.6 * np.ptp(grid[known]) else "white"
        text = f"{grid[row, column]:.3g}\nn={len(cells[ratios[column], rates[row]].finished)}"
        axes.text(column + 0.5, row + 0.5, text, ha="center", va="center", color=colour, fontsize=8)
    axes.set_xticks(np.arange(len(ratios)) + 0.5, ratios)
    axes.set_yticks(np.arange(len(rates)) + 0.5, [show(rate) for rate in rates])
    kind = "Run score" if scores.uses_run_score(groups[0]) else "Final evaluation"
    return Plot("heat-map", f"{kind} ({in_words(measure)}) at each ratio and rate: the mean of n seeds.", _svg(figure))


def _maps(run: Result) -> Iterator[tuple[str, Figure]]:
    """Each searched level from above."""
    try:
        maps = DRAWINGS.validate_json(run.folder.maps.read_bytes())
    except (OSError, ValueError):  # most runs have none, and a report goes on without it
        return
    paths = (run.info.get("diagnosis") or {}).get("paths", [])
    for name, drawing in maps.items():
        figure = Figure((5.6, 5.6), layout="constrained")
        axes = figure.add_subplot(aspect="equal", xticks=[], yticks=[], frame_on=False)
        axes.plot(*np.reshape(drawing.places, (-1, 2)).T, "s", color="0.85", markersize=4, label="places visited")
        axes.add_collection(LineCollection(list(np.reshape(drawing.walls, (-1, 2, 2))), colors="0.2", linewidths=0.6))
        if drawing.route:
            axes.plot(*np.transpose(drawing.route), "--", color="C0", label="the route found")
            axes.plot(*drawing.route[-1], "*", color="C3", markersize=12, label="the goal")
        for number, path in enumerate(path for path in paths if path["map"] == name):
            axes.plot(*np.transpose(path["points"]), color="C1", linewidth=1, label=None if number else "the agent")
        axes.autoscale_view()
        figure.legend(loc="outside lower center", ncols=4, frameon=False, fontsize=8)
        yield name, figure


def _canvas(x: str, y: str, height: float) -> tuple[Figure, Axes]:
    figure = Figure((5.6, height), layout="constrained")
    return figure, figure.add_subplot(xlabel=x, ylabel=y)


def _svg(figure: Figure) -> bytes:
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None})
    return svg.getvalue()
