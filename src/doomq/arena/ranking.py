"""A tournament's table. Every agent meets every other equally often, so the share that it beats is a fair rating."""

from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean
from typing import Any

Match = dict[str, Any]
_SELDOM_MET = "In most matches nobody scored. On a large map few agents seldom meet: add bots, as with --set bots=6."


def rank(names: Sequence[str], matches: Sequence[Match]) -> dict[str, Any]:
    rows: list[dict[str, Any]] = []
    for name in names:
        shares = _shares(name, names, matches)
        frags = sum(match["frags"].get(name, 0) for match in matches)
        forfeits = sum(name in match["forfeits"] for match in matches)
        row = {"agent": name, "matches": len(shares), "frags": frags, "wins": shares.count(1), "forfeits": forfeits}
        rows.append(row | {"rating": fmean(shares or [0]), "interval": _interval(shares)})
    rows.sort(key=lambda row: (-row["rating"], -row["frags"]))
    verdict = []
    for above, below in pairwise(rows):
        a, b = above["agent"], below["agent"]
        decided = [share for share in _shares(a, [b], matches) if share != 0.5]  # for a sign test
        clear = above["interval"][0] > below["interval"][1] or _interval(decided)[0] > 0.5
        verdict.append(f"{a} is better than {b}." if clear else f"These matches cannot tell {a} from {b}.")
    if sum(not match["forfeits"] and max(match["frags"].values()) < 1 for match in matches) > len(matches) / 2:
        verdict.append(_SELDOM_MET)
    return {"ranking": rows, "verdict": verdict}


def _shares(name: str, opponents: Sequence[str], matches: Sequence[Match]) -> list[float]:
    """For each match in which it met any of these, the share of them that it beat. A draw counts half."""
    shares = []
    for match in matches:
        scores = {agent: (agent not in match["forfeits"], frags) for agent, frags in match["frags"].items()}
        others = [scores[other] for other in opponents if other in scores and other != name]
        if name in scores and others:
            shares.append(fmean(0.5 if scores[name] == other else scores[name] > other for other in others))
    return shares


def _interval(shares: Sequence[float]) -> list[float]:
    """Clopper and Pearson's, at 95%. A share between 0 and 1 varies less than a win or a loss, so it errs wide."""
    from scipy.special import betaincinv

    won, lost = sum(shares), len(shares) - sum(shares)
    return [
        float(betaincinv(won, lost + 1, 0.025)) if won else 0.0,
        float(betaincinv(won + 1, lost, 0.975)) if lost else 1.0,
    ]
