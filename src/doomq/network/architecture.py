"""The network's layers, each stated once. Shapes, size, cost and mirror all follow from here, without torch."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from doomq.network import fft
from doomq.network.units import Units, grid, joined, paired, swapped
from doomq.plugins.part import Part
from doomq.spec import Spec


class StochasticMode(NamedTuple):
    """Which random parts of the network are on, and where they draw from."""

    generator: Any = None  # torch's for a `Network`, and for a `Policy` a list of NumPy's, one for each row
    dropout: bool = False
    noise: bool = False


DETERMINISTIC = StochasticMode()


class Convolution(NamedTuple):
    filters: int
    kernel: int
    stride: int
    pool: int = 0  # a max-pool's size, if it has one
    padding: int = 0  # the max-pool's


class Measured(NamedTuple):
    """A user's encoder, core or head, and what one pass through it showed."""

    part: Part
    features: int  # numbers that it gives; a head, for each choice
    shapes: dict[str, tuple[int, ...]]
    parameters: dict[str, tuple[int, ...]]  # those of the shapes that are weights
    multiplications: int
    activations: int
    state_size: int = 0


@dataclass(frozen=True)
class Architecture:
    spec: Spec
    frame_stack: int
    convolutions: tuple[Convolution, ...]
    pixels: str
    channels_of_sight: int  # which end the picture
    dropout: float
    dense: int
    layer_norm: bool
    activation: str
    memory: int
    dueling: bool
    noisy: bool
    mirror: bool
    navigator: bool  # whether a second network acts while this one sees no enemy
    head: str
    atoms: int  # outputs for each choice: 1 in a scalar head
    support: list[float] | Literal["auto"]
    encoder: Measured | None  # in place of the convolutions, of which there are then none
    core: Measured | None  # in place of the LSTM, whose width is then 0
    own_head: Measured | None = None  # in place of the advantage and the value

    @property
    def plugged(self) -> list[Measured]:
        return [own for own in (self.encoder, self.core, self.own_head) if own]

    def tensors(self) -> dict[str, tuple[Units, ...]]:
        """The axes of each parameter of ours, by its name."""
        tensors: dict[str, tuple[Units, ...]] = {}

        def layer(name: str, outputs: Units, *inputs: Units, noisy: bool = False) -> None:
            for suffix in ["", "_noise"] if noisy else [""]:
                tensors.update({f"{name}.weight{suffix}": (outputs, *inputs), f"{name}.bias{suffix}": (outputs,)})

        channels = grid(self.picture_shape[0])
        for depth, (filters, kernel, *_) in enumerate(self.convolutions):
            layer(f"encoder.convolutions.{depth}", paired(filters), channels, grid(kernel), paired(kernel))
            channels = paired(filters)
        inputs = joined(*[swapped(self.spec.mirrored_inputs())] * self.frame_stack)
        seen = joined(grid(self.features) if self.encoder else grid(*self.feature_maps[-1], flipped=[1, 2]), inputs)
        dense, memory = paired(self.dense), paired(self.memory)
        if self.dense:
            layer("dense", dense, seen, noisy=self.noisy)
        if self.layer_norm:
            layer("norm", dense)
        if self.memory:
            gates = joined(*[memory] * 4)
            layer("memory.input", gates, joined(dense, inputs) if self.dense else seen)
            tensors["memory.recurrent.weight"] = (gates, memory)
        known = grid(self.head_inputs) if self.core else joined(dense, memory) if self.dense or self.memory else seen
        if not self.own_head:
            layer("advantage", swapped(self.spec.mirrored_choices(), self.atoms), known, noisy=self.noisy)
        if self.dueling:
            layer("value", grid(self.atoms), known, noisy=self.noisy)
        if self.navigation:
            layer("spotter", grid(1), grid(self.features))
            tensors |= {f"navigator.{name}": axes for name, axes in self.navigation.tensors().items()}
        return tensors

    @cached_property
    def navigation(self) -> "Architecture | None":
        """The navigator's: a plain DQN."""
        plain = {"navigator": False, "memory": 0, "dropout": 0, "noisy": False, "head": "scalar", "atoms": 1}
        dense = self.dense or self.memory or (self.core.features if self.core else 0)
        return replace(self, dense=dense, core=None, own_head=None, **plain) if self.navigator else None  # type: ignore[arg-type]

    @cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: tuple(axis.size for axis in axes) for name, axes in self.tensors().items()}

    @property
    def all_shapes(self) -> dict[str, tuple[int, ...]]:
        """With the tensors of a user's parts, from the picture upwards."""
        own = {name: shape for part in self.plugged for name, shape in part.shapes.items()}
        order = {"encoder": 0, "dense": 1, "norm": 1, "memory": 2, "core": 2, "head": 3}
        return dict(sorted((own | self.shapes).items(), key=lambda item: order.get(item[0].partition(".")[0], 4)))

    @property
    def state_size(self) -> int:
        """Numbers that the network carries from one step to the next."""
        return self.core.state_size if self.core else 2 * self.memory

    @property
    def core_inputs(self) -> int:
        return (self.dense or self.features) + len(self.spec.inputs) * self.frame_stack

    @property
    def head_inputs(self) -> int:
        return self.dense + (self.core.features if self.core else self.memory) or self.core_inputs

    @property
    def parameters(self) -> int:
        return sum(
            math.prod(s) for shapes in (self.shapes, *(p.parameters for p in self.plugged)) for s in shapes.values()
        )

    @property
    def multiplications(self) -> int:
        """Per frame, in one forward pass."""
        uses = {f"encoder.convolutions.{depth}": count for depth, count in enumerate(self._places)}
        layers = {name: name.removeprefix("navigator.").rpartition(".")[0] for name in self.shapes}
        ours = sum(math.prod(shape) * uses.get(layers[name], 1) for name, shape in self.shapes.items())
        return ours + sum(own.multiplications for own in self.plugged)

    @property
    def activations(self) -> int:
        """Numbers that the layers give for one frame."""
        maps = sum(count * layer.filters for count, layer in zip(self._places, self.convolutions, strict=True))
        maps += sum(own.activations for own in self.plugged)
        head = sum(self.spec.sizes) * self.atoms
        return math.prod(self.picture_shape) + maps + 2 * self.dense + 8 * self.memory + 2 * head

    @property
    def picture_shape(self) -> tuple[int, int, int]:
        """Channels, height and width of a stack of pictures."""
        height, width, channels = self.spec.picture
        return channels * self.frame_stack, height, width

    @cached_property
    def feature_maps(self) -> list[tuple[int, int, int]]:
        """Height, width and channels after each convolution."""
        maps = [self.spec.picture]
        for filters, kernel, stride, pool, padding in self.convolutions:
            convolved = [(side - kernel) // stride + 1 for side in maps[-1][:2]]
            height, width = ((side + 2 * padding) // (pool or 1) if side > 0 else 0 for side in convolved)
            maps.append((height, width, filters))
        return maps[1:]

    @property
    def features(self) -> int:
        return self.encoder.features if self.encoder else math.prod(self.feature_maps[-1])

    @cached_property
    def centring(self) -> np.ndarray:
        """[choices, choices]. It leaves each output its advantage within its group, over a level that all groups share.

        With `dueling` that level is the value, added later. Without, it is the sum of the groups' means.
        """
        group = np.repeat(range(len(self.spec.sizes)), self.spec.sizes)
        share, together = 1 / np.array(self.spec.sizes)[group], group[:, None] == group
        return (np.eye(len(group)) - together * share + (not self.dueling) * share).astype(np.float32)

    @property
    def pixel_scale(self) -> tuple[int, int]:
        """Unless whitened, the network sees (pixel - first) / second. Doom is dark, so its centre is low."""
        return (0, 255) if self.pixels == "unit" else (64, 32)

    @property
    def uses_fft(self) -> bool:
        if self.encoder:
            return False
        filters, kernel, stride, pool, _ = self.convolutions[0]
        return stride == 1 and pool > 0 and fft.pays(*self.picture_shape[:2], kernel, filters)

    @cached_property
    def patch(self) -> int:
        """The side of the squares that `fold` moves into channels, which speeds the first convolution."""
        if self.encoder:
            return 1
        _, kernel, stride, *_ = self.convolutions[0]
        return stride if kernel % stride == 0 else 1

    @property
    def frame_shape(self) -> tuple[int, int, int]:
        height, width, channels = self.spec.picture
        return height // self.patch, width // self.patch, self.patch**2 * channels

    @property
    def bears_rounding(self) -> bool:
        """Whether bf16 and TF32 are safe. Whitening magnifies what is left of a difference, and its rounding too."""
        return not self.encoder and self.pixels != "whitened"

    def fold(self, pictures: np.ndarray) -> np.ndarray:
        """Pictures [..., H, W, C] to frames. Edge pixels that fill no patch are ones that no convolution reaches."""
        patch, (rows, columns, _) = self.patch, self.frame_shape
        strips = pictures[..., : rows * patch, : columns * patch, :]
        strips = strips.reshape(*pictures.shape[:-3], rows, patch, columns, -1)
        # Moving each strip of a patch as one item is several times faster than moving its bytes.
        items = strips.view(f"V{strips.shape[-1]}")[..., 0]
        return np.ascontiguousarray(items.swapaxes(-1, -2)).view(np.uint8)

    @property
    def _places(self) -> list[int]:
        """How often each convolution is applied to one frame."""
        layers = zip(self.convolutions, self.feature_maps, strict=True)
        return [height * width * (layer.pool or 1) ** 2 for layer, (height, width, _) in layers]
