"""A user's module as the encoder, the core or the head: it gets plain tensors, and what it gives is checked."""

import copy
import zlib
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from doomq.experience import Weights, within
from doomq.network.architecture import Architecture, Measured
from doomq.network.device import repeatable, seeded
from doomq.network.encoder import Encoder, as_float, as_pictures
from doomq.plugins.part import Part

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


class Plugged(nn.Module):
    def __init__(self, part: Part, *sizes: Any) -> None:
        super().__init__()
        self.part = part
        made = part.make(*sizes, least=len(sizes))
        # A function makes the module. One that the user's file has made already is shared, and so is copied.
        self.module: Any = copy.deepcopy(
            made if isinstance(made, nn.Module) or part.is_class else part.call(made, *sizes)
        )
        if not isinstance(self.module, nn.Module):
            raise part.problem(f"is a {type(self.module).__name__}, and must be a torch.nn.Module")

    def sample(self, rows: int) -> Tensor:
        """What it gives for random inputs."""
        raise NotImplementedError

    def _first_call(self) -> int:
        """Lazy layers make their weights in it. It gives the width of the result."""
        with torch.no_grad():
            width = self.eval().sample(2).shape[-1]
        self.train()
        for parameter in self.parameters():
            parameter.data = parameter.data.contiguous()  # as its gradient and the optimizer's state are
        return width

    def _checked(self, result: Any, what: str, *shape: int | str) -> Tensor:
        """A letter in `shape` stands for any size."""
        if not torch.jit.is_tracing():
            found = list(result.shape) if isinstance(result, Tensor) else None
            fits = found is not None and len(found) == len(shape)
            if not (
                fits and all(n if isinstance(s, str) else n == s for n, s in zip(result.shape, shape, strict=True))
            ):
                gave = f"a {type(result).__name__}" if found is None else f"the shape {found}"
                raise self.part.problem(f"gave {gave} for its {what}, and must give [{', '.join(map(str, shape))}]")
            if not result.isfinite().all():
                raise self.part.problem(f"gave NaN or infinity in its {what}")
        return result.float()


class PluggedEncoder(Plugged, Encoder):
    def __init__(self, part: Part, architecture: Architecture) -> None:
        super().__init__(part, architecture.picture_shape)
        self._shape = architecture.picture_shape
        width = self._first_call()
        self.centring = _Centring(width) if architecture.pixels == "whitened" else nn.Identity()

    def forward(self, frames: Tensor) -> Tensor:
        pictures = as_float(as_pictures(frames, 1)).float() / 255 if frames.dim() == 5 else frames
        return self.centring(self._encode(pictures))

    def sample(self, rows: int) -> Tensor:
        return self._encode(torch.rand(rows, *self._shape))

    def _encode(self, pictures: Tensor) -> Tensor:
        return self._checked(self.part.call(self.module, pictures), "features", len(pictures), "F")


class PluggedCore(Plugged):
    def __init__(self, part: Part, architecture: Architecture) -> None:
        super().__init__(part, architecture.core_inputs)
        self._inputs, self.state_size = architecture.core_inputs, getattr(self.module, "state_size", -1)
        if type(self.state_size) is not int or self.state_size < 0:
            raise part.problem("needs a state_size: how many numbers it carries from one step to the next")
        self._first_call()

    def forward(self, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        result = self.part.call(self.module, x, state)
        if not (isinstance(result, tuple | list) and len(result) == 2):
            raise self.part.problem(f"gave a {type(result).__name__}, and must give its output and its next state")
        return self._checked(result[0], "output", len(x), "F"), self._checked(result[1], "state", *state.shape)

    def unroll(self, x: Tensor, first: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """Over x [T, B, inputs], with the state cleared before each episode's first step."""
        outputs = []
        for step, starts in zip(x, first, strict=True):
            output, state = self(step, state * ~starts[:, None])
            outputs.append(output)
        return torch.stack(outputs), state

    def sample(self, rows: int) -> Tensor:
        return self(torch.rand(rows, self._inputs), torch.zeros(rows, self.state_size))[0]


class PluggedHead(Plugged):
    def __init__(self, part: Part, architecture: Architecture) -> None:
        super().__init__(part, architecture.head_inputs, sum(architecture.spec.sizes))
        self._inputs, self._choices = architecture.head_inputs, sum(architecture.spec.sizes)
        if not hasattr(self.module, "values"):
            raise part.problem("needs a method values(outputs), which gives the action values")
        self._first_call()

    def forward(self, x: Tensor) -> Tensor:
        return self._checked(self.part.call(self.module, x), "outputs", *x.shape[:-1], self._choices, "K")

    def values(self, outputs: Tensor) -> Tensor:
        return self._checked(self.part.call(self.module.values, outputs), "values", *outputs.shape[:-1])

    def sample(self, rows: int) -> Tensor:
        self.values(outputs := self(torch.rand(rows, 1, self._inputs)))
        return outputs


_KINDS = {"encoder": PluggedEncoder, "core": PluggedCore, "head": PluggedHead}


class Acting:
    """One of these for a `Policy`, which is otherwise in NumPy."""

    def __init__(self, part: Part, architecture: Architecture) -> None:
        with repeatable(torch.get_num_threads()), seeded(0):
            self._plugged = _KINDS[part.role](part, architecture).eval()

    def load(self, weights: Weights) -> None:
        own = within(weights, f"{self._plugged.part.role}.")
        self._plugged.load_state_dict({name: torch.from_numpy(array) for name, array in own.items()})

    @torch.inference_mode()
    def __call__(self, *arrays: np.ndarray, method: str = "__call__") -> np.ndarray:
        """A row at a time, so that no row is rounded, or has its random numbers drawn, by which others there are.

        A core's output and state lie end to end.
        """
        results = []
        with torch.random.fork_rng([]):
            for row in zip(*arrays, strict=True):
                torch.default_generator.manual_seed(zlib.crc32(row[0].tobytes()))
                result = getattr(self._plugged, method)(*(torch.tensor(array[None]) for array in row))
                results.append(torch.cat(result, 1) if isinstance(result, tuple) else result)
        return torch.cat(results).numpy()


def with_part(architecture: Architecture, part: Part) -> Architecture:
    """Build it and run it both ways, before any run depends on it."""
    outputs: list[tuple[Any, int]] = []

    def note(layer: nn.Module, _: Any, output: Any) -> None:
        if isinstance(output, Tensor):
            outputs.append((getattr(layer, "weight", None), output.numel() // 3))

    with repeatable(torch.get_num_threads()), seeded(0):
        plugged = _KINDS[part.role](part, architecture)
        for layer in plugged.module.modules():
            if not isinstance(layer, torch.jit.ScriptModule):
                layer.register_forward_hook(note)
        result = plugged.sample(3)
        if result.requires_grad:
            part.call(result.sum().backward)
        elif any(parameter.requires_grad for parameter in plugged.parameters()):
            raise part.problem("gave a result that no gradient can pass through")
    state = plugged.state_dict()
    if not all(isinstance(tensor, Tensor) for tensor in state.values()):
        raise part.problem("is stored in the agent's file, so its state_dict may hold only tensors; use a buffer")
    measured = Measured(
        part,
        features=result.shape[-1],
        shapes={f"{part.role}.{name}": part.call(tensor.numpy).shape for name, tensor in state.items()},
        parameters={name: tuple(parameter.shape) for name, parameter in plugged.named_parameters(part.role)},
        multiplications=sum(w.numel() // len(w) * count for w, count in outputs if isinstance(w, Tensor) and w.dim()),
        activations=sum(count for _, count in outputs),
        state_size=getattr(plugged, "state_size", 0),
    )
    if part.role == "encoder":
        return replace(architecture, encoder=measured, convolutions=())
    if part.role == "core":
        return replace(architecture, core=measured, memory=0)
    return replace(architecture, own_head=measured, dueling=False)
