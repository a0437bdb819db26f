"""A user's module as the encoder: it is given plain pictures, and what it gives back is checked."""

import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from doomq.experience import Weights
from doomq.network.architecture import Architecture, Measured
from doomq.network.device import repeatable, seeded
from doomq.network.encoder import Encoder, as_float
from doomq.parts.part import Part

_FOLLOWING_RATE = 0.1


class _Centring(nn.Module):
    """What whitening does after our convolutions: most features are the same walls in every frame, and hide the rest.

    It follows the training batches, since a user's features drift further than ours.
    """

    mean: Tensor
    variance: Tensor
    batches: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("variance", torch.ones(1))
        self.register_buffer("batches", torch.zeros(1))

    def forward(self, features: Tensor) -> Tensor:
        if self.training and torch.is_grad_enabled():
            with torch.no_grad():
                rate = (1 / self.batches.add_(1)).clamp(min=_FOLLOWING_RATE)
                self.mean.lerp_(features.mean(0), rate)
                self.variance.lerp_((features - self.mean).square().mean(), rate)
        return (features - self.mean) * (self.variance + 1e-4).rsqrt()


class PluggedEncoder(Encoder):
    def __init__(self, part: Part, shape: tuple[int, int, int], centred: bool = False) -> None:
        super().__init__()
        self._part = part
        made = part.make(shape)
        # A function makes the module. One that the user's file has made already is shared, and so is copied.
        self.module = copy.deepcopy(made if isinstance(made, nn.Module) or part.is_class else part.call(made, shape))
        if not isinstance(self.module, nn.Module):
            raise part.problem(f"is a {type(self.module).__name__}, and must be a torch.nn.Module")
        with torch.no_grad():  # lazy layers make their weights at the first call
            width = self.eval().encode(torch.rand(2, *shape)).shape[1]
        self.centring = _Centring(width) if centred else nn.Identity()
        self.train()
        for parameter in self.parameters():
            parameter.data = parameter.data.contiguous()  # as its gradient and the optimizer's state are

    def forward(self, frames: Tensor) -> Tensor:
        return self.centring(self.encode(as_float(frames.permute(0, 1, 4, 2, 3).flatten(1, 2)).float() / 255))

    def encode(self, pictures: Tensor) -> Tensor:
        features = self._part.call(self.module, pictures)
        if not (
            isinstance(features, Tensor) and features.dim() == 2 and len(features) == len(pictures) and features.numel()
        ):
            gave = (
                f"the shape {list(features.shape)}" if isinstance(features, Tensor) else f"a {type(features).__name__}"
            )
            raise self._part.problem(
                f"gave {gave} for pictures {list(pictures.shape)}, and must give [{len(pictures)}, F]"
            )
        if not features.isfinite().all():
            raise self._part.problem("gave features that are NaN or infinite")
        return features.float()


class ActingEncoder:
    """The same module for a `Policy`, which is otherwise in NumPy."""

    def __init__(self, architecture: Architecture) -> None:
        assert architecture.encoder
        with repeatable(torch.get_num_threads()), seeded(0):
            self._encoder = PluggedEncoder(
                architecture.encoder.part, architecture.picture_shape, architecture.pixels == "whitened"
            ).eval()

    def load(self, weights: Weights) -> None:
        own = {name: array for name, array in weights.items() if name.startswith("encoder.")}
        self._encoder.load_state_dict({name.removeprefix("encoder."): torch.from_numpy(own[name]) for name in own})

    @torch.inference_mode()
    def __call__(self, frames: np.ndarray) -> np.ndarray:
        """A stack at a time, so that no row is rounded by how many others there are."""
        return torch.cat([self._encoder(stack) for stack in torch.from_numpy(frames).split(1)]).numpy()


def measure(part: Part, shape: tuple[int, int, int], centred: bool) -> Measured:
    """Build it and run it both ways, before any run depends on it."""
    outputs: list[tuple[nn.Module, int]] = []

    def note(layer: nn.Module, _: Any, output: Any) -> None:
        if isinstance(output, Tensor):
            outputs.append((layer, output.numel() // 3))

    with repeatable(torch.get_num_threads()), seeded(0):
        encoder = PluggedEncoder(part, shape, centred)
        for layer in encoder.module.modules():
            if not isinstance(layer, torch.jit.ScriptModule):
                layer.register_forward_hook(note)
        features = encoder.encode(torch.rand(3, *shape))
        if features.requires_grad:
            part.call(features.sum().backward)
        elif any(parameter.requires_grad for parameter in encoder.parameters()):
            raise part.problem("gave features that no gradient can pass through")
    weights: list[tuple[Any, int]] = [
        (layer.weight, count) for layer, count in outputs if isinstance(getattr(layer, "weight", None), Tensor)
    ]
    return Measured(
        part,
        features=features.shape[1],
        shapes={f"encoder.{name}": part.call(t.detach().numpy).shape for name, t in encoder.state_dict().items()},
        parameters=sum(parameter.numel() for parameter in encoder.parameters()),
        multiplications=sum(weight.numel() // len(weight) * count for weight, count in weights),
        activations=sum(count for _, count in outputs),
    )
