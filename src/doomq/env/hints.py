"""Hints: pay for what helps in most scenarios, such as health, in so far as this scenario's own reward bears it out.

The discounted reward that follows each step is regressed on that step's changes in the hinted variables. Their levels
are regressors too, or a player who loses health because it still has some would seem to gain by losing it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from doomq.env.rewards import Step, Term
from doomq.experience import Weights

_LONGER = 4  # the regression's horizon, in horizons of the agent: hints are for what lies beyond its own
_FOLDS = 10  # of the episodes, for a jackknife: the steps of one episode are far from independent
_TRUST = 4  # a hint may be this many times the largest effect that the evidence leaves likely


@dataclass(frozen=True)
class Hints(Term):
    """Paid in units of the reward's scale, and at most one a step."""

    pay: Mapping[str, Sequence[float]]  # for a point by which each variable rises, and falls
    horizon: float  # of the agent, in steps
    weight: float  # the size of the scenario's reward's
    name = "hints"

    @property
    def weights(self) -> np.ndarray:
        return np.array(list(self.pay.values()), float).ravel()

    def begin(self, env: Any) -> "EpisodeHints":
        return EpisodeHints(self, env)


class EpisodeHints(Term):
    name = "hints"

    def __init__(self, hints: Hints, env: Any) -> None:
        self._hints, self._env = hints, env
        self._rows: list[list[float]] = []

    def __call__(self, step: Step) -> float:
        row, paid, weights = [step.reward / self._hints.weight], 0.0, self._env.hint_weights
        for at, name in enumerate(self._hints.pay):
            level = step.before[name]
            change = 0 if step.after[name] == level else step.change(name)
            row += change, level
            if change:
                paid += abs(change) * weights[2 * at + (change < 0)]
        self._rows.append(row)
        return step.reward + self._hints.weight * step.scale * min(max(paid, -1), 1)

    def moments(self, terminal: bool) -> np.ndarray:
        """XᵀX beside Xᵀy, for the whole episode."""
        rows, discount = np.array(self._rows), 1 - 1 / (_LONGER * self._hints.horizon)
        rewards, changes, levels = rows[:, 0], rows[:, 1::2], rows[:, 2::2]
        following = [0.0 if terminal else rewards.mean() / (1 - discount)]
        for reward in reversed(rewards.tolist()):
            following.append(reward + discount * following[-1])
        sizes = np.stack([changes, -changes], 2).clip(min=0).reshape(len(rows), -1)
        x = np.column_stack([sizes, levels, np.ones(len(rows))])
        return x.T @ np.column_stack([x, following[:0:-1]])


class Evidence:
    """Of a whole run."""

    def __init__(self, hints: Hints) -> None:
        self._usual = self.weights = hints.weights
        size = 3 * len(hints.pay) + 1
        self._moments = np.zeros((_FOLDS, size, size + 1))
        self._episodes = self._weighed_at = 0

    def add(self, moments: Sequence[np.ndarray], scale: float) -> None:
        for own in moments:
            self._moments[self._episodes % _FOLDS] += own
            self._episodes += 1
        if scale and self._episodes > 1.05 * self._weighed_at:
            self._weighed_at, self.weights = self._episodes, self._weigh(scale)

    def _weigh(self, scale: float) -> np.ndarray:
        count, folds = len(self._usual), self._moments[: self._episodes]
        others = folds.sum(0) - folds
        norms = np.sqrt(folds.sum(0).diagonal()) + 1e-12
        inverses = np.linalg.pinv(others[..., :-1] / norms / norms[:, None], 1e-9, hermitian=True)
        effects = (inverses @ (others[..., -1] / norms)[..., None])[:, :count, 0] / norms[:count] / scale
        likely = np.sign(self._usual) * effects.mean(0) + effects.std(0) * np.sqrt(len(folds) - 1)
        seen = (folds.diagonal(axis1=1, axis2=2)[:, :count] > 0).sum(0) >= _FOLDS / 2
        return np.where(seen, np.sign(self._usual) * (_TRUST * likely).clip(0, abs(self._usual)), self._usual)

    def state_dict(self) -> tuple[dict[str, Any], Weights]:
        counts = {"episodes": self._episodes, "weighed_at": self._weighed_at}
        return counts, {"moments": self._moments.copy(), "weights": self.weights}

    def load_state_dict(self, state: dict[str, Any], arrays: Weights) -> None:
        self._episodes, self._weighed_at = state["episodes"], state["weighed_at"]
        self._moments, self.weights = arrays["moments"].copy(), arrays["weights"]
