"""Weights tied in pairs, so that a mirrored game gets mirrored actions and a lesson on one side serves the other.

Unit i of each layer is the twin of its unit -1 - i, and answers to the mirrored picture as that does to the real one.
Twins start equal and get the same gradient, so the tie costs nothing in a forward pass.
"""

import torch
from torch import Tensor

from doomq.experience import Layout
from doomq.recipe.settings import Recipe

_SIDES = [("TURN_LEFT", "TURN_RIGHT"), ("MOVE_LEFT", "MOVE_RIGHT")]


def mirrored_actions(layout: Layout) -> list[int]:
    pairs = [pair for pair in _SIDES if set(pair) <= set(layout.buttons)]
    opposite = dict(pairs) | {right: left for left, right in pairs}
    order = [layout.buttons.index(opposite.get(button, button)) for button in layout.buttons]
    return [layout.actions.index(tuple(action[index] for index in order)) for action in layout.actions]


def twins(recipe: Recipe, layout: Layout, shapes: dict[str, torch.Size]) -> list[Tensor]:
    """For each number of each named parameter, flattened, the index of its twin."""
    linear_layers = _linear_layers(recipe, layout)
    return [_twins(name, shape, linear_layers) for name, shape in shapes.items()]


def _twins(name: str, shape: torch.Size, linear_layers: dict[str, tuple[Tensor, Tensor]]) -> Tensor:
    indices = torch.arange(shape.numel(), dtype=torch.int32).view(shape)
    layer = name.rpartition(".")[0]
    if layer.startswith("encoder"):
        # Colours have no twins, and a bias has only filters.
        return indices.flip([0] if len(shape) == 1 else [0, 3] if layer.endswith(".0") else [0, 1, 3]).flatten()
    outputs, inputs = linear_layers[layer]
    return (indices[outputs] if len(shape) == 1 else indices[outputs][:, inputs]).flatten()


def _linear_layers(recipe: Recipe, layout: Layout) -> dict[str, tuple[Tensor, Tensor]]:
    """The twins of each layer's outputs and inputs."""
    actions = torch.tensor(mirrored_actions(layout))
    numbers = torch.arange(layout.inputs)
    if recipe.last_action == "one_hot":
        numbers = _joined(numbers[: -len(actions)], actions)
    numbers = _joined(*[numbers] * recipe.frame_stack)
    seen = _joined(torch.arange(recipe.features).view(recipe.feature_maps[-1]).flip(1, 2).flatten(), numbers)
    dense, memory = torch.arange(recipe.dense).flip(0), torch.arange(recipe.memory).flip(0)
    gates, atoms = _joined(*[memory] * 4), torch.arange(recipe.outputs_per_action)
    known = _joined(dense, memory) if recipe.dense or recipe.memory else seen
    return {
        "dense": (dense, seen),
        "norm": (dense, dense),
        "memory.input": (gates, _joined(dense, numbers) if recipe.dense else seen),
        "memory.recurrent": (gates, memory),
        "advantage": ((actions[:, None] * len(atoms) + atoms).flatten(), known),
        "value": (atoms, known),
    }


def _joined(*parts: Tensor) -> Tensor:
    """The twins of vectors that are laid end to end."""
    return torch.cat([part + sum(map(len, parts[:place])) for place, part in enumerate(parts)])
