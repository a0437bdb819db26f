"""A few more episodes at a run's end, from which its report can say why it did or did not learn."""

import math
from collections import Counter
from collections.abc import Callable
from statistics import fmean
from typing import Any

import numpy as np

from doomq import seeds
from doomq.evaluation.play import EvaluationOptions, play, summarise
from doomq.experience import Episode, Weights
from doomq.learning.potential import Potential
from doomq.recipe import schedule
from doomq.recipe.settings import Recipe
from doomq.workers.pool import Pool
from doomq.workers.workspace import Workspace

AT_RANDOM = 30  # episodes: enough to tell an agent from random play, and never dearer than its own evaluation
POINTS = 60  # of an episode's values, which is all that a figure needs


def diagnose(
    pool: Pool, weights: Weights, recipe: Recipe, potential: Potential | None, check: Callable[[], None], traced: bool
) -> dict[str, Any]:
    """If `traced`, it also gives the player's paths."""
    few, options = math.ceil(min(recipe.eval_episodes, 100) / 33), EvaluationOptions(recipe.test_epsilon)
    discount = schedule.discount(recipe, recipe.steps)
    requests = [(seed, options, discount, potential) for seed in seeds.evaluation(0, few)]
    seen = [result for _, result in sorted(pool.map(_inspect, requests, weights, check))]
    requests_at_random = [(seed,) for seed in seeds.evaluation(0, min(max(recipe.eval_episodes, 3), AT_RANDOM))]
    games = (
        sorted(pool.map(_play_at_random, requests_at_random, None, check, game=n)) for n in range(len(pool.configs))
    )
    random = summarise([episode for played in games for _, episode in played])
    return ({"paths": [own["path"] for own in seen]} if traced else {}) | {
        "random": {"episodes": len(random["episodes"]), "mean": random["mean"], "std": random["std"]},
        **{key: [point for own in seen for point in own[key]] for key in ("predicted", "followed")},
        "terms": {name: fmean(own["terms"][name] for own in seen) for name in seen[0]["terms"]},
        "choices": {name: sum(own["choices"][name] for own in seen) for name in seen[0]["choices"]},
        "steps": sum(own["steps"] for own in seen),
    }


def _inspect(
    workspace: Workspace, seed: int, options: EvaluationOptions, discount: float, potential: Potential | None
) -> dict[str, Any]:
    env = workspace.spare
    env.paid_by_term = {}
    env.scale = 0.0  # or its hints would depend on what it played before
    path: list[list[int]] = []
    inputs: list[np.ndarray] = []

    def note(_: np.ndarray) -> None:
        path.append(env.position())
        inputs.append(env.observer.inputs[-1])

    played, spec = play(workspace, seed, options, note, shaped=True), env.spec
    rewards = np.array(played.rewards)
    if potential:  # the values were learnt with it
        terminal = np.arange(len(rewards)) == len(rewards) - env.terminal
        rewards += potential.pay(np.array([*inputs, env.observer.inputs[-1]]), terminal)
    chosen = np.add(played.actions, spec.starts)
    # Each group's value holds the level that they share, which counts once.
    level = played.values[:, : spec.sizes[0]].mean(1)
    predicted = np.take_along_axis(played.values, chosen, 1).sum(1) - (len(spec.sizes) - 1) * level
    followed = [0.0 if env.terminal else float(predicted[-1])]
    for reward in reversed(rewards.tolist()):
        followed.append(reward + discount * followed[-1])
    every, counts = math.ceil(len(predicted) / POINTS), Counter(chosen.ravel().tolist())
    return {
        "predicted": [float(f"{value:.4g}") for value in predicted[::every]],
        "followed": [float(f"{value:.4g}") for value in followed[:0:-1][::every]],
        "terms": env.paid_by_term,
        "path": {"map": played.episode["map"], "points": path[:: math.ceil(len(path) / (5 * POINTS))]},
        "choices": {name: counts[choice] for choice, name in enumerate(spec.choice_names())},
        "steps": len(predicted),
    }


def _play_at_random(workspace: Workspace, seed: int) -> Episode:
    env, rng = workspace.spare, np.random.default_rng(seed)
    env.reset(seed, shaped=False)
    while not env.over:
        env.step(tuple(rng.integers(env.spec.sizes).tolist()))
    return env.episode()
