"""Encoder, dense layer, memory and head: an architecture in torch. It learns, exports and explains itself."""

from collections.abc import Collection

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from doomq.experience import Weights, members
from doomq.network.architecture import DETERMINISTIC, Architecture, StochasticMode
from doomq.network.device import repeatable, seeded
from doomq.network.encoder import ConvolutionalEncoder, Encoder
from doomq.network.fft_encoder import FFTEncoder
from doomq.network.layers import LSTM, Linear, dropout
from doomq.network.plugged import PluggedCore, PluggedEncoder, PluggedHead
from doomq.network.units import twin_of_each_number
from doomq.network.whitening import Whitening


class Network(nn.Module):
    support: Tensor
    starts: Tensor
    centring: Tensor
    twins: Tensor
    firing: Tensor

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
        self.core = PluggedCore(architecture.core.part, architecture) if architecture.core else None
        self.head = PluggedHead(architecture.own_head.part, architecture) if architecture.own_head else None
        self.advantage = None if self.head else linear("advantage")
        self.value = linear("value") if architecture.dueling else None
        self.spotter = nn.Linear(architecture.features, 1) if architecture.navigation else None
        self.navigator = Network(architecture.navigation) if architecture.navigation else None
        low, high = (-1.0, 1.0) if architecture.support == "auto" else architecture.support
        self.register_buffer("support", torch.linspace(low, high, architecture.atoms))
        self.register_buffer("starts", torch.tensor(architecture.spec.starts), persistent=False)
        self.register_buffer("centring", torch.tensor(architecture.centring), persistent=False)
        self.register_buffer("firing", torch.tensor(architecture.spec.firing), persistent=False)
        if architecture.mirror:
            axes = architecture.tensors()
            twins = [torch.from_numpy(twin_of_each_number(axes[name])) for name, _ in self.named_parameters()]
            self.register_buffer("twins", torch.cat(twins), persistent=False)
            self.match_twins()

    @property
    def can_be_recorded(self) -> bool:
        """Whether all that it does to a batch is done by torch, and is the same every time."""
        uses_fft = self.support.is_cpu and any(isinstance(layer, FFTEncoder) for layer in self.modules())
        return not (self.architecture.plugged or uses_fft)

    def forward(
        self, frames: Tensor, inputs: Tensor, first: Tensor, state: Tensor, mode: StochasticMode = DETERMINISTIC
    ) -> tuple[Tensor, Tensor]:
        """Sequences [T, B, ...] to outputs [T, B, choices, atoms] and the memory after them."""
        return self.decide(self.encode(frames), inputs, first, state, mode)

    def play(self, pictures: Tensor, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """One step: pictures [N, channels, height, width] to action values [N, choices] and the next memory."""
        features = self.encoder(pictures)
        outputs, state = self.decide(features, inputs, None, state)
        values = self.action_values(outputs)
        if self.navigator and self.spotter:
            roaming, _ = self.navigator.play(pictures, inputs, state)
            peaceful = torch.where(self.firing, roaming.amin(1, keepdim=True) - 1, roaming)
            values = torch.where(self.spotter(features) > 0, values, peaceful)
        return values, state

    def encode(self, frames: Tensor) -> Tensor:
        return self.encoder(frames.flatten(0, 1)).float().unflatten(0, frames.shape[:2])

    def decide(
        self,
        features: Tensor,
        inputs: Tensor,
        first: Tensor | None,
        state: Tensor,
        mode: StochasticMode = DETERMINISTIC,
    ) -> tuple[Tensor, Tensor]:
        """For sequences [T, B, ...] or, without `first`, for one step [B, ...]."""
        x = _beside(dropout(features, self.architecture.dropout, mode), inputs)
        seen = []
        if self.dense:
            dense = self.dense(x, mode)
            dense = self.norm(dense) if self.norm else dense
            seen.append(F.relu(dense) if self.architecture.activation == "relu" else F.leaky_relu(dense))
        if core := self.core or self.memory:
            x = _beside(seen[0], inputs) if seen else x
            remembered, state = core(x, state) if first is None else core.unroll(x, first, state)
            seen.append(remembered)
        x = torch.cat(seen, -1) if seen else x
        if self.advantage:
            outputs = self.advantage(x, mode).reshape(*x.shape[:-1], -1, self.architecture.atoms)
        else:
            outputs = self.head(x)  # type: ignore[misc]
        if len(self.architecture.spec.groups) > 1:
            outputs = self.centring @ outputs
            outputs = outputs + self.value(x, mode).unsqueeze(-2) if self.value else outputs
        elif self.value:
            outputs = outputs + (self.value(x, mode).unsqueeze(-2) - outputs.mean(-2, keepdim=True))
        return outputs, state

    def action_values(self, outputs: Tensor) -> Tensor:
        """Outputs [..., choices, K] to [..., choices]."""
        if self.head:
            return self.head.values(outputs)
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

    @torch.no_grad()
    def move_support(self, support: Tensor, names: Collection[str]) -> None:
        """Those of the head's weights that are named move with it, so that each return keeps its logit.

        Otherwise a wider support inflates every value. Updates then lower the actions taken, and untried ones win.
        """
        last = len(support) - 1
        place = ((support - self.support[0]) * (last / (self.support[-1] - self.support[0]))).clamp(0, last)
        below = place.long().clamp(max=last - 1)
        for name in (name for name in names if name.startswith(("advantage.", "value."))):
            bins = (parameter := self.get_parameter(name)).view(len(parameter) // len(support), len(support), -1)
            bins.copy_(bins[:, below].lerp(bins[:, below + 1], (place - below)[:, None]))
        self.support.copy_(support)

    @torch.no_grad()
    def recentre(self, drift: Tensor) -> None:
        """Centre the features again, and move the dense layer's bias to match, so that no output changes.

        As the convolutions learn, the features' mean drifts. Adam then moves all of a unit's weights the same way,
        which feeds the drift, until the constant drowns the picture in the layer norm and the agent is blind.
        """
        whitening = self.encoder.whitening
        assert self.dense and isinstance(whitening, Whitening)
        whitening.feature_mean += drift
        fallen = (drift * whitening.feature_scale).expand(self.architecture.feature_maps[-1]).flatten()
        self.dense.bias.add_(self.dense.weight[:, : len(fallen)] @ fallen)
        self.match_twins()

    def match_twins(self) -> None:
        """Give the second of each pair of twin weights the first one's value."""
        if self.architecture.mirror:
            flat = [parameter.data.view(-1) for parameter in self.parameters()]
            for numbers, twin in zip(flat, self.twins.split([len(numbers) for numbers in flat]), strict=True):
                numbers.copy_(numbers[twin.minimum(torch.arange(len(twin), device=twin.device))])

    def tie(self, gradients: list[Tensor]) -> None:
        """Give twin weights the mean of their gradients."""
        if self.architecture.mirror:
            flat = [gradient.view(-1) for gradient in gradients]
            for numbers, twin in zip(flat, self.twins.split([len(numbers) for numbers in flat]), strict=True):
                numbers.add_(numbers.index_select(0, twin)).mul_(0.5)


class Player(nn.Module):
    """A trained agent, without dropout or noise: one network, or an ensemble whose action values are averaged."""

    def __init__(self, architecture: Architecture, weights: Weights) -> None:
        super().__init__()
        with repeatable(torch.get_num_threads()):
            self._members = [build_network(architecture, start=own) for own in members(weights)]
        self.members = nn.ModuleList(self._members)
        self.picture_shape, self.memory_size = architecture.picture_shape, architecture.state_size * len(self.members)
        self.input_size = len(architecture.spec.inputs) * architecture.frame_stack
        self.eval()

    @property
    def encoder(self) -> Encoder:
        return self._members[0].encoder

    def forward(
        self, pictures: Tensor, inputs: Tensor | None = None, memory: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Floats from 0 to 1, [N, *picture_shape], to action values [N, choices] and the next memory.

        `inputs` are [N, input_size] and `memory` is [N, memory_size]. Both are zeros if they are left out.
        """
        inputs = pictures.new_zeros(len(pictures), self.input_size) if inputs is None else inputs
        memory = pictures.new_zeros(len(pictures), self.memory_size) if memory is None else memory
        size = self.memory_size // len(self.members)
        answers = [
            own.play(pictures, inputs, memory[:, n * size : (n + 1) * size]) for n, own in enumerate(self._members)
        ]
        return torch.stack([values for values, _ in answers]).mean(0), torch.cat([own for _, own in answers], 1)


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
        return PluggedEncoder(architecture.encoder.part, architecture)
    return FFTEncoder(architecture) if architecture.uses_fft else ConvolutionalEncoder(architecture)


def _beside(x: Tensor, inputs: Tensor) -> Tensor:
    return torch.cat([x, inputs], -1) if inputs.shape[-1] else x
