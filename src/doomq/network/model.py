"""Encoder, optional dense layer, optional memory, head: an architecture in torch, for learning."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from doomq.experience import Weights
from doomq.network.architecture import Architecture
from doomq.network.device import seeded
from doomq.network.encoder import ConvolutionalEncoder, Encoder
from doomq.network.fft_encoder import FFTEncoder
from doomq.network.layers import Linear, dropout
from doomq.network.lstm import LSTM
from doomq.network.plugged import PluggedEncoder
from doomq.network.stochastic import DETERMINISTIC, StochasticMode
from doomq.network.units import twin_of_each_number


class Network(nn.Module):
    support: Tensor
    starts: Tensor
    centring: Tensor
    twins: Tensor

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture, shapes = architecture, architecture.shapes

        def linear(name: str) -> Linear:
            outputs, inputs = shapes[f"{name}.weight"]
            return Linear(inputs, outputs, architecture.noisy)

        self.encoder = _encoder(architecture)
        self.dense = linear("dense") if architecture.dense else None
        self.norm = nn.LayerNorm(architecture.dense) if architecture.layer_norm else None
        self.memory = LSTM(shapes["memory.input.weight"][1], architecture.memory) if architecture.memory else None
        self.advantage = linear("advantage")
        self.value = linear("value") if architecture.dueling else None
        self.spotter = nn.Linear(architecture.features, 1) if architecture.navigation else None
        self.navigator = Network(architecture.navigation) if architecture.navigation else None
        low, high = (-1.0, 1.0) if architecture.support == "auto" else architecture.support
        self.register_buffer("support", torch.linspace(low, high, architecture.atoms))
        self.register_buffer("starts", torch.tensor(architecture.spec.starts), persistent=False)
        self.register_buffer("centring", torch.tensor(architecture.centring), persistent=False)
        if architecture.mirror:
            axes = architecture.tensors()
            twins = [torch.from_numpy(twin_of_each_number(axes[name])) for name, _ in self.named_parameters()]
            self.register_buffer("twins", torch.cat(twins), persistent=False)
            for parameter, twin in zip(self.parameters(), twins, strict=True):
                numbers = parameter.data.view(-1)
                numbers.copy_(numbers[twin.minimum(torch.arange(len(twin)))])

    @property
    def can_be_recorded(self) -> bool:
        """Whether all that it does to a batch is done by torch, and is the same every time."""
        uses_fft = self.support.is_cpu and any(isinstance(layer, FFTEncoder) for layer in self.modules())
        return not (self.architecture.encoder or uses_fft)

    def forward(
        self, frames: Tensor, inputs: Tensor, first: Tensor, state: Tensor, mode: StochasticMode = DETERMINISTIC
    ) -> tuple[Tensor, Tensor]:
        """Sequences [T, B, ...] to outputs [T, B, choices, atoms] and the memory after them."""
        return self.decide(self.encode(frames), inputs, first, state, mode)

    def encode(self, frames: Tensor) -> Tensor:
        return self.encoder(frames.flatten(0, 1)).float().unflatten(0, frames.shape[:2])

    def decide(
        self, features: Tensor, inputs: Tensor, first: Tensor, state: Tensor, mode: StochasticMode = DETERMINISTIC
    ) -> tuple[Tensor, Tensor]:
        x = _beside(dropout(features, self.architecture.dropout, mode), inputs)
        seen = []
        if self.dense:
            dense = self.dense(x, mode)
            dense = self.norm(dense) if self.norm else dense
            seen.append(F.relu(dense) if self.architecture.activation == "relu" else F.leaky_relu(dense))
        if self.memory:
            remembered, state = self.memory(_beside(seen[0], inputs) if seen else x, first, state)
            seen.append(remembered)
        x = torch.cat(seen, 2) if seen else x
        outputs = self.advantage(x, mode).unflatten(2, (-1, self.architecture.atoms))
        if len(self.starts) > 1:
            outputs = self.centring @ outputs
            outputs = outputs + self.value(x, mode).unsqueeze(2) if self.value else outputs
        elif self.value:
            outputs = outputs + (self.value(x, mode).unsqueeze(2) - outputs.mean(2, keepdim=True))
        return outputs, state

    def action_values(self, outputs: Tensor) -> Tensor:
        return outputs.squeeze(-1) if self.architecture.atoms == 1 else outputs.softmax(-1) @ self.support

    def greedy(self, outputs: Tensor) -> Tensor:
        """Outputs to actions [T, B, groups]."""
        return torch.stack([x.argmax(2) for x in self.action_values(outputs).split(self.architecture.spec.sizes, 2)], 2)

    def of_actions(self, outputs: Tensor, actions: Tensor) -> Tensor:
        """Outputs to those of actions [T, B, groups]: the shared level plus each choice's advantage, [T, B, atoms]."""
        chosen = outputs.gather(2, (actions + self.starts)[..., None].expand(-1, -1, -1, outputs.shape[3]))
        if len(self.starts) == 1:
            return chosen.squeeze(2)
        level = outputs[:, :, : self.architecture.spec.sizes[0]].mean(2)
        return chosen.sum(2) - (len(self.starts) - 1) * level

    def tie(self, gradients: list[Tensor]) -> None:
        """Give twin weights the mean of their gradients."""
        if self.architecture.mirror:
            flat = [gradient.view(-1) for gradient in gradients]
            for numbers, twin in zip(flat, self.twins.split([len(numbers) for numbers in flat]), strict=True):
                numbers.add_(numbers.index_select(0, twin)).mul_(0.5)


def build_network(architecture: Architecture, seed: int = 0, start: Weights | None = None) -> Network:
    """`start` holds any tensors that are not to be fresh."""
    with seeded(seed):
        network = Network(architecture)
    restore(network, export(network) | (start or {}))
    return network


def export(module: nn.Module) -> Weights:
    return {name: tensor.to("cpu", copy=True).contiguous().numpy() for name, tensor in module.state_dict().items()}


def restore(module: nn.Module, weights: Weights) -> None:
    module.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()})


def _encoder(architecture: Architecture) -> Encoder:
    if architecture.encoder:
        return PluggedEncoder(architecture.encoder.part, architecture.picture_shape, architecture.pixels == "whitened")
    return FFTEncoder(architecture) if architecture.uses_fft else ConvolutionalEncoder(architecture)


def _beside(x: Tensor, inputs: Tensor) -> Tensor:
    return torch.cat([x, inputs], 2) if inputs.shape[2] else x
