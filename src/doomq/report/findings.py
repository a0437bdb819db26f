"""Is it learning, and if not, why? Plain sentences about a finished run."""

from collections.abc import Iterator
from itertools import pairwise
from statistics import fmean

import numpy as np

from doomq.report.results import Result, in_words
from doomq.statistics import margin

_MISLEADING = ("teacher", "demonstrations", "hints", "shaping")  # the aids that say what to do


def findings(run: Result) -> Iterator[str]:
    """The verdict, and then whatever looks wrong."""
    seen, final, measure = run.info.get("diagnosis"), run.info.get("eval"), run.measure
    if not (seen and final):
        return
    score, random = final["mean"][measure], seen["random"]["mean"][measure]
    ours, theirs = len(final["episodes"]), seen["random"]["episodes"]
    noise = margin((final["std"][measure], ours), (seen["random"]["std"][measure], theirs))
    learned, worse = score > random + noise, score < random - noise
    verdict = "better" if learned else "worse" if worse else "not clearly better"
    yield (
        f"It is {verdict} than random play: {in_words(measure)} {score:.4g} over {_episodes(ours)}, "
        f"where random play has {random:.4g} over {_episodes(theirs)}."
    )
    if not (learned or worse) and min(ours, theirs) < 10:
        yield "So few episodes can tell little. Try a higher eval_episodes."
    if worse and run.info["updates"]:
        yield _likely_cause(run)
    for name, survey in run.info.get("search", {}).items():
        if survey["goal_at"] is None:
            yield f"The search found no goal in {name} in {survey['steps']:,} steps. Try a higher search, or shaping."
    if not run.info["updates"]:
        yield "It made no update. Give it more steps."
        return
    tests = [test["mean"][measure] for test in run.rows["test"]]
    best = max(map(fmean, pairwise(tests)), default=score)  # of two, since one may be luck
    if best > random + noise and score < best - (best - random) / 3 - noise:
        yield f"It was better earlier, at about {best:.4g}. Try --weights best, or a lower learning_rate."
    name, count = max(seen["choices"].items(), key=lambda pair: pair[1])
    if not learned and count > 0.9 * seen["steps"] and sum(seen["choices"].values()) == seen["steps"]:
        yield f"It chooses “{name}” in {count / seen['steps']:.0%} of its steps. Try more exploration, or more steps."
    paid = sum(seen["terms"].values())
    term, size = max(seen["terms"].items(), key=lambda pair: pair[1])
    if not paid:
        yield "Nothing paid a reward in the episodes that were looked at. Try shaping."
    elif not learned and term != "scenario" and size > 0.8 * paid:
        yield f"The term “{term}” is {size / paid:.0%} of the training reward, and may drown the scenario's own."
    predicted, followed = np.array(seen["predicted"]), np.array(seen["followed"])
    if (
        paid
        and not run.settings.get("navigator")
        and abs(predicted.mean() - followed.mean()) > np.sqrt((followed**2).mean())
    ):
        high = predicted.mean() > followed.mean()
        advice = (
            "Try a target network or a lower discount." if high else "It may need more updates, or a wider support."
        )
        yield f"It expects returns of {predicted.mean():.3g}, and {followed.mean():.3g} follow. {advice}"


def _episodes(count: int) -> str:
    return f"{count} episode{'s' * (count != 1)}"


def _likely_cause(run: Result) -> str:
    """Of play that is worse than random: it has learnt something, and that is not what is measured."""
    trial = run.info.get("teacher")
    proven = ["teacher"] if trial and trial["score"] > trial["random"] else []
    if aids := [aid for aid in run.info.get("aids") or [] if aid in _MISLEADING and aid not in proven]:
        return f"The likely cause is its {' or '.join(aids)}, which may work against this scenario. Try --unaided."
    if run.measure != "return":
        return f"The likely cause is that its reward does not pay for {in_words(run.measure)}. Try shaping that does."
    return "The likely cause is that it has settled on a bad habit early. Try more exploration, or more steps."
