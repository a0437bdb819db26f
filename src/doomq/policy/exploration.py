"""From action values [envs, choices] to actions [envs, groups]."""

from collections.abc import Sequence

import numpy as np

from doomq.arguments import plain
from doomq.plugins.part import Part
from doomq.spec import Spec

AS_GOOD = 0.5  # a teacher's costs that differ by less


def random_actions(count: int, spec: Spec, epsilon: float, rng: np.random.Generator) -> np.ndarray:
    """In each group a random choice, with chance epsilon, or else -1."""
    shape = (count, len(spec.sizes))
    return np.where(rng.random(shape) < epsilon, rng.integers(spec.sizes, size=shape), -1)


def greedy(values: np.ndarray, spec: Spec, unless: np.ndarray | int = -1) -> np.ndarray:
    return np.where(unless < 0, np.array([values[:, own].argmax(1) for own in spec.slices]).T, unless)


def advised_against(costs: np.ndarray, spec: Spec) -> np.ndarray:
    """From a teacher's costs [envs, choices]: all but each group's cheapest."""
    return costs > np.minimum.reduceat(costs, spec.starts, 1).repeat(spec.sizes, 1) + AS_GOOD


def epsilon_greedy(values: np.ndarray, spec: Spec, epsilon: float, rng: np.random.Generator) -> np.ndarray:
    return greedy(values, spec, unless=random_actions(len(values), spec, epsilon, rng))


def boltzmann(values: np.ndarray, spec: Spec, temperature: float, rngs: Sequence[np.random.Generator]) -> np.ndarray:
    """Draws from softmax(values / temperature), by the Gumbel-max identity."""
    return greedy(values / temperature + [rng.gumbel(size=values.shape[1]) for rng in rngs], spec)


def plugged(
    part: Part, values: np.ndarray, spec: Spec, rngs: Sequence[np.random.Generator], progress: float
) -> np.ndarray:
    """A user's `explore(values, rng, progress)`, for each group of each environment."""
    explore, actions = part.make_for_workers(), np.empty((len(values), len(spec.sizes)), np.int64)
    before = repr(getattr(explore, "__dict__", {}))
    for (env, group), _ in np.ndenumerate(actions):
        own = values[env, spec.slices[group]].copy()
        choice = plain(part.call(explore, own, rngs[env], progress))
        if type(choice) is not int or not 0 <= choice < len(own):
            raise part.problem(f"gave {choice!r:.80}, and must give a whole number from 0 to {len(own) - 1}")
        actions[env, group] = choice
    if before != repr(getattr(explore, "__dict__", {})):
        raise part.problem(
            "keeps something between calls, which the workers would not share; go by `progress` and `rng`"
        )
    return actions


def try_exploration(part: Part, spec: Spec) -> None:
    """Before any run depends on it."""
    rng = np.random.default_rng(0)
    for progress in (0.0, 0.5):
        plugged(part, rng.random((1, sum(spec.sizes)), np.float32), spec, [rng], progress)
