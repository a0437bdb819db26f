"""Everything that changes during a run, as a function of the steps taken."""

import math

from doomq.recipe.settings import Recipe

FINAL_LEARNING_RATE = 0.02  # of the initial one, after a decay
MOST_ANNEALING = 3
_STAGES = 32  # in each doubling of it: the learner has to record its update again for each new discount


def epochs(recipe: Recipe) -> int:
    return min(recipe.epochs, recipe.steps)


def epoch_at(recipe: Recipe, steps: int) -> int:
    """Epochs that are complete after this many steps."""
    return steps * epochs(recipe) // recipe.steps


def epoch_end(recipe: Recipe, epoch: int) -> int:
    """The steps after which `epoch` epochs are complete."""
    return -(-epoch * recipe.steps // epochs(recipe))


def updates_due(recipe: Recipe, steps: int) -> int:
    """Updates that these steps have earned. Whole-number arithmetic, so that the ratio cannot drift."""
    if steps < recipe.learning_starts:
        return 0
    return math.floor((steps if recipe.catch_up else steps - recipe.learning_starts) * recipe.updates_per_step)


def epsilon(recipe: Recipe, steps: int) -> float:
    done = epoch_at(recipe, steps) / max(1, epochs(recipe) - 1) if recipe.epsilon_by_epoch else steps / recipe.steps
    return _ramp(done, recipe.epsilon_from, recipe.share_until_epsilon_end, recipe.epsilon_start, recipe.epsilon_end)


def learning_rate(recipe: Recipe, steps: int) -> float:
    rate = recipe.learning_rate * min(1, (updates_due(recipe, steps) + 1) / (recipe.learning_rate_warmup + 1))
    rate /= _annealing(recipe, steps)
    if recipe.learning_rate_cycles and steps < recipe.steps:
        rate *= (1 + math.cos(math.pi * (steps * recipe.learning_rate_cycles % recipe.steps) / recipe.steps)) / 2
    elif recipe.learning_rate_cycles:
        rate = 0
    if not recipe.learning_rate_decay:
        return rate
    return rate * _ramp(steps / recipe.steps, 1 - recipe.learning_rate_decay, 1, 1, FINAL_LEARNING_RATE)


def discount(recipe: Recipe, steps: int) -> float:
    """It stays as it is once the rate decays, since the values could no longer follow it."""
    steps = min(steps, round(recipe.steps * (1 - recipe.learning_rate_decay)))
    return recipe.discount + (1 - recipe.discount) * (1 - 1 / _annealing(recipe, steps))


def weight_decay(recipe: Recipe, steps: int) -> float:
    """It falls as the steps grow, as a prior's share does: what is learnt from more can be trusted further."""
    return recipe.weight_decay / _annealing(recipe, steps) ** 2


def reviews(recipe: Recipe, steps: int) -> int:
    """Of a teacher: one at each doubling of an annealed run, while the agent has as long again to learn alone."""
    return (min(steps, recipe.steps // 2) // recipe.anneal_from).bit_length() if recipe.anneal_from else 0


def _annealing(recipe: Recipe, steps: int) -> float:
    """By how much the rate has fallen and the horizon grown: the root of the steps, as the noise in a mean falls."""
    if not 0 < recipe.anneal_from < steps:
        return 1
    return min(2 ** (math.floor(_STAGES * math.log2(steps / recipe.anneal_from) / 2) / _STAGES), MOST_ANNEALING)


def cycle(recipe: Recipe, steps: int) -> int:
    """Of the learning rate. The run's end belongs to the last."""
    return min(steps, recipe.steps - 1) * recipe.learning_rate_cycles // recipe.steps


def importance_exponent(recipe: Recipe, steps: int) -> float:
    return _ramp(steps / recipe.steps, 0, 1, recipe.importance_exponent, 1)


def _ramp(at: float, start: float, end: float, before: float, after: float) -> float:
    if at >= end:
        return after
    return before if at <= start else before + (after - before) * (at - start) / (end - start)


def stage(recipe: Recipe, steps: int) -> int:
    """Of the curriculum; after its last comes the recipe's own game."""
    return sum(steps >= stage.until * recipe.steps for stage in recipe.curriculum)
