"""A network's size and cost from its recipe alone, so that planning needs no torch."""

from doomq.experience import Layout
from doomq.recipe.settings import Recipe


def _layers(recipe: Recipe, layout: Layout) -> list[tuple[int, int]]:
    """Each layer's parameters, and how many times one frame uses them."""
    layers = []
    channels = (1 if recipe.grey else 3) * recipe.frame_stack
    for (filters, kernel, _, *pool), (height, width, _) in zip(recipe.convolutions, recipe.feature_maps, strict=True):
        layers.append(((channels * kernel**2 + 1) * filters, height * width * (pool[0] if pool else 1) ** 2))
        channels = filters
    inputs = layout.inputs * recipe.frame_stack
    copies = 2 if recipe.noisy else 1
    outputs = (len(layout.actions) + recipe.dueling) * recipe.outputs_per_action
    layers.append((recipe.dense * (copies * (recipe.features + inputs + 1) + 2 * recipe.layer_norm), 1))
    layers.append((4 * recipe.memory * ((recipe.dense or recipe.features) + inputs + recipe.memory + 1), 1))
    layers.append((copies * outputs * ((recipe.dense + recipe.memory or recipe.features + inputs) + 1), 1))
    return layers


def parameters(recipe: Recipe, layout: Layout) -> int:
    return sum(count for count, _ in _layers(recipe, layout))


def multiplications(recipe: Recipe, layout: Layout) -> int:
    """Per frame, in one forward pass."""
    return sum(count * uses for count, uses in _layers(recipe, layout))
