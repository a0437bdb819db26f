"""Picture, optional dense layer, optional memory, head: the network that every recipe configures."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from doomq.experience import Layout, Weights
from doomq.network.encoder import Encoder
from doomq.network.layers import Linear, dropout
from doomq.network.lstm import LSTM
from doomq.network.mirror import twins
from doomq.network.stochastic import DETERMINISTIC, StochasticMode
from doomq.recipe.settings import Recipe


class Network(nn.Module):
    support: Tensor
    twins: Tensor

    def __init__(self, recipe: Recipe, layout: Layout) -> None:
        super().__init__()
        self.recipe = recipe
        self.actions = len(layout.actions)
        self.atoms = recipe.outputs_per_action
        inputs = layout.inputs * recipe.frame_stack
        self.encoder = Encoder(recipe)
        self.dense = Linear(recipe.features + inputs, recipe.dense, recipe.noisy) if recipe.dense else None
        self.norm = nn.LayerNorm(recipe.dense) if recipe.layer_norm else None
        self.memory = LSTM((recipe.dense or recipe.features) + inputs, recipe.memory) if recipe.memory else None
        width = recipe.dense + recipe.memory or recipe.features + inputs
        self.advantage = Linear(width, self.actions * self.atoms, recipe.noisy)
        self.value = Linear(width, self.atoms, recipe.noisy) if recipe.dueling else None
        low, high = (-1.0, 1.0) if recipe.support == "auto" else recipe.support
        self.register_buffer("support", torch.linspace(low, high, self.atoms))
        if recipe.mirror:
            indices = twins(recipe, layout, {name: parameter.shape for name, parameter in self.named_parameters()})
            self.register_buffer("twins", torch.cat(indices), persistent=False)
            for parameter, twin in zip(self.parameters(), indices, strict=True):
                numbers = parameter.data.view(-1)
                numbers.copy_(numbers[twin.minimum(torch.arange(len(twin)))])

    def forward(
        self, frames: Tensor, inputs: Tensor, first: Tensor, state: Tensor, chance: StochasticMode = DETERMINISTIC
    ) -> tuple[Tensor, Tensor]:
        """Sequences [T, B, ...] to outputs [T, B, actions, atoms] and the memory after them."""
        return self.decide(self.see(frames), inputs, first, state, chance)

    def see(self, frames: Tensor) -> Tensor:
        return self.encoder(frames.flatten(0, 1)).float().unflatten(0, frames.shape[:2])

    def decide(
        self, features: Tensor, inputs: Tensor, first: Tensor, state: Tensor, chance: StochasticMode = DETERMINISTIC
    ) -> tuple[Tensor, Tensor]:
        x = _beside(dropout(features, self.recipe.dropout, chance), inputs)
        seen = []
        if self.dense:
            dense = self.dense(x, chance)
            dense = self.norm(dense) if self.norm else dense
            seen.append(F.relu(dense) if self.recipe.activation == "relu" else F.leaky_relu(dense))
        if self.memory:
            remembered, state = self.memory(_beside(seen[0], inputs) if seen else x, first, state)
            seen.append(remembered)
        x = torch.cat(seen, 2) if seen else x
        outputs = self.advantage(x, chance).unflatten(2, (self.actions, self.atoms))
        if self.value:
            outputs = outputs + (self.value(x, chance).unsqueeze(2) - outputs.mean(2, keepdim=True))
        return outputs, state

    def action_values(self, outputs: Tensor) -> Tensor:
        return outputs.squeeze(-1) if self.atoms == 1 else outputs.softmax(-1) @ self.support

    def tie(self, gradients: list[Tensor]) -> None:
        """Give twin weights the mean of their gradients."""
        if self.recipe.mirror:
            flat = [gradient.view(-1) for gradient in gradients]
            for numbers, twin in zip(flat, self.twins.split([len(numbers) for numbers in flat]), strict=True):
                numbers.add_(numbers.index_select(0, twin)).mul_(0.5)

    def export(self) -> Weights:
        return {name: tensor.to("cpu", copy=True).numpy() for name, tensor in self.state_dict().items()}

    def restore(self, weights: Weights) -> None:
        self.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()})


def build_network(recipe: Recipe, layout: Layout, seed: int = 0) -> Network:
    """A fresh network that leaves the caller's random numbers alone."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return Network(recipe, layout)


def _beside(x: Tensor, inputs: Tensor) -> Tensor:
    return torch.cat([x, inputs], 2) if inputs.shape[2] else x
