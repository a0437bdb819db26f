"""What the game variables that the agent sees are worth in the long run, such as a bullet or a point of health.

A short horizon learns quickly and is blind to them. So their worth over a far longer one is found by regression, and
its change is added to each reward (heuristic-guided learning; Cheng, Kolobov and Swaminathan, 2021).
"""

import numpy as np

from doomq.experience import Batch, Weights
from doomq.learning.support import discounted_returns
from doomq.spec import Spec

HORIZON = 1000  # tics
_WINDOW, _WINDOW_OF_EACH = 30_000, 1000  # the latest steps, to which it is fitted; the least of each environment's
_FITS = 15  # in a window, at first
_LATER_FITS = 40  # a long run waits for one part in this many of its steps so far, and at most for a window
_RECENCY = 16  # the prices remember about one part in this many of the run
_RIDGE = 1e-3


class Potential:
    def __init__(self, weight: float, discount: float, frame_skip: int, spec: Spec, players: int = 1) -> None:
        variables, inputs = len(spec.variables), len(spec.inputs)
        self._weight, self._discount = weight, max(discount, 1 - frame_skip / HORIZON)
        self._columns = slice(-inputs, variables - inputs or None)  # the first inputs of the newest step
        self._fit = {"range": np.zeros((2, variables)), "worth": np.zeros(2 * variables + 1)}
        self._fitted_at = 0
        self.window = max(_WINDOW // players, _WINDOW_OF_EACH)
        self._period = self.window * players // _FITS

    def is_due(self, steps: int) -> bool:
        return steps - self._fitted_at >= np.clip(self._fitted_at // _LATER_FITS, self._period, _FITS * self._period)

    def fit(self, records: dict[str, np.ndarray], steps: int) -> None:
        """To the latest records [T, envs]. The prices are a mean of the fits, in which later ones count for more.

        While an agent never runs low, its play says that nothing is worth having. It would stop caring, and run low.
        """
        acted = records["acted"]
        returns = discounted_returns(records["reward"], records["terminal"], acted, self._discount)[acted]
        variables = records["inputs"][acted][:, self._columns]
        self._fit["range"] = np.array([variables.min(0), variables.max(0)], float)
        # The clock is a regressor too, or whatever runs down in an episode would get the credit for the time left.
        clock = records["index"][acted, None].astype(float)
        x = np.hstack([self._features(variables), clock, np.sqrt(clock)])
        mean, spread = x.mean(0), x.std(0) + 1e-6
        own = slice(len(self._fit["worth"]) - 1)
        worth = _regressed((x - mean) / spread, returns, own) / spread
        worth = np.append(worth[own], returns.mean() - worth[own] @ mean[own])
        earlier, self._fitted_at = (self._fitted_at / steps) ** _RECENCY, steps
        self._fit["worth"] = earlier * self._fit["worth"] + (1 - earlier) * worth

    def pay(self, inputs: np.ndarray, terminal: np.ndarray) -> np.ndarray:
        """For each of T steps, from T + 1 inputs."""
        worth = self._features(inputs[..., self._columns]) @ self._fit["worth"][:-1] + self._fit["worth"][-1]
        return (self._weight * (self._discount * worth[1:] * ~terminal - worth[:-1])).astype(np.float32)

    def added_to(self, batch: Batch) -> Batch:
        return batch._replace(rewards=batch.rewards + self.pay(batch.inputs[-1 - len(batch.rewards) :], batch.terminal))

    def export(self) -> Weights:
        return self._fit | {"steps": np.array([self._fitted_at])}

    def restore(self, arrays: Weights) -> None:
        self._fit, self._fitted_at = {name: arrays[name] for name in self._fit}, int(arrays["steps"][0])

    def _features(self, variables: np.ndarray) -> np.ndarray:
        """Inputs are logarithms. With the amounts themselves, a first point can be worth more than a hundredth."""
        variables = variables.clip(*self._fit["range"])
        return np.concatenate([variables, np.sinh(2 * variables)], -1)


def _regressed(x: np.ndarray, y: np.ndarray, never_negative: slice) -> np.ndarray:
    """A count of what has been collected goes with less to come, and would otherwise become a fine on collecting."""
    gram, moments = x.T @ x / len(x) + _RIDGE * np.eye(x.shape[1]), x.T @ y / len(x)
    kept = np.ones(len(gram), bool)
    while True:
        found = np.zeros(len(gram))
        found[kept] = np.linalg.solve(gram[np.ix_(kept, kept)], moments[kept])
        if found[never_negative].min() >= 0:
            return found
        kept[found[never_negative].argmin()] = False
