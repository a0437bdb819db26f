"""Which number stands for a run or a group."""

import math
from collections.abc import Sequence
from itertools import accumulate
from statistics import fmean

from doomq.report.results import Group, Result

AITCHISON_RECIPES = ("aitchison", "aitchison_code")
TEST_SMOOTHING = 0.8


def smooth(values: Sequence[float], old: float = TEST_SMOOTHING) -> list[float]:
    """An exponential moving average that starts at the first value."""
    return list(accumulate(values, lambda average, value: old * average + (1 - old) * value))


def run_score(test_means: Sequence[float]) -> float:
    """Aitchison's: the mean of the best tenth of the smoothed tests."""
    return fmean(sorted(smooth(test_means))[-math.ceil(len(test_means) / 10) :])


def final_scores(group: Group, measure: str) -> list[float]:
    return [run.info["eval"]["mean"][measure] for run in group.finished]


def run_scores(group: Group, measure: str) -> list[float]:
    return [run_score([t["mean"][measure] for t in run.rows["test"]]) for run in group.finished if run.rows["test"]]


def standing(group: Group) -> float:
    """For ranking: the run score where the second paper uses it, and otherwise the final evaluation."""
    scores = (run_scores if uses_run_score(group) else final_scores)(group, group.measure)
    return fmean(scores) if scores else -math.inf


def uses_run_score(group: Group) -> bool:
    return group.settings["name"] in AITCHISON_RECIPES


def best_per_ratio(groups: list[Group]) -> list[Group]:
    ratios = dict.fromkeys(group.settings["ratio"] for group in groups)
    return [max((group for group in groups if group.settings["ratio"] == ratio), key=standing) for ratio in ratios]


def evaluation_under(run: Result, tics: int | None, dropout: bool) -> dict | None:
    """The run's evaluation under these conditions, if it had one."""
    if tics is None and not dropout:
        return run.info.get("eval")
    wanted = {"tics": tics, "dropout": dropout, "epsilon": None}
    return next((test for test in run.info.get("tests", {}).values() if test["options"] == wanted), None)
