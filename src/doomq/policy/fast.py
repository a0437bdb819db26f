"""The network's forward pass for one step of play, in NumPy.

Playing needs no gradients, and torch would cost every worker seconds to import and several times as long a call.
tests/test_network.py holds this pass equal to `Network`'s for every recipe.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.lib.stride_tricks import as_strided, sliding_window_view

from doomq.experience import PolicyInput, Weights
from doomq.network import fft
from doomq.network.stochastic import DETERMINISTIC, StochasticMode
from doomq.recipe.settings import Recipe


class Seen(Protocol):
    @property
    def frames(self) -> Iterable[np.ndarray]: ...
    @property
    def inputs(self) -> Iterable[np.ndarray]: ...


def sight_of(players: Sequence[Seen], memory: np.ndarray) -> PolicyInput:
    inputs = np.array([list(player.inputs) for player in players]).reshape(len(players), -1)
    return PolicyInput(np.array([list(player.frames) for player in players]), inputs, memory)


class Actor:
    def __init__(self, recipe: Recipe, weights: Weights) -> None:
        self.recipe, self._weights = recipe, weights
        self._spectral = fft.suits(recipe)
        self._convolutions = [self._convolution(depth) for depth in range(len(recipe.convolutions))]

    def look(self, sight: PolicyInput, chance: StochasticMode = DETERMINISTIC) -> tuple[np.ndarray, np.ndarray]:
        """Action values [B, actions] and the next memory."""
        recipe, (frames, inputs, memory) = self.recipe, sight
        features = self._see(frames)
        if recipe.dropout and chance.dropout:
            features *= (chance.generator.random(features.shape) >= recipe.dropout) / (1 - recipe.dropout)
        x = np.concatenate([features, inputs], 1)
        seen = []
        if recipe.dense:
            seen.append(self._dense(x, chance))
            x = np.concatenate([seen[0], inputs], 1)
        if recipe.memory:
            memory = self._remember(x, memory)
            seen.append(memory[:, : recipe.memory])
        return self._values(np.concatenate(seen, 1) if seen else x, chance), memory

    def _convolution(self, depth: int) -> "_Convolution":
        recipe = self.recipe
        weight, bias = (self._weights[f"encoder.convolutions.{depth}.{part}"] for part in ("weight", "bias"))
        filters, kernel, stride, *pool = recipe.convolutions[depth]
        if depth:
            return _Convolution(weight.transpose(2, 3, 1, 0).reshape(-1, filters), bias, kernel, stride, pool)
        patch, side = recipe.patch, kernel // recipe.patch
        folded = weight.reshape(filters, recipe.frame_stack, -1, side, patch, side, patch)
        folded = folded.transpose(3, 5, 1, 4, 6, 2, 0).reshape(-1, recipe.frame_shape[2], filters)
        if recipe.pixels == "whitened":
            folded = self._whitening("pixel_basis") @ folded
            bias = bias - (self._whitening("pixel_mean") @ folded).sum(0)
        else:
            dark, spread = recipe.pixel_scale
            folded, bias = folded / spread, bias - folded.sum((0, 1)) * (dark / spread)
        return _Convolution(folded.reshape(-1, filters), bias, side, stride // patch, pool)

    def _whitening(self, part: str) -> np.ndarray:
        return self._weights[f"encoder.whitening.{part}"]

    def _see(self, frames: np.ndarray) -> np.ndarray:
        x = frames
        for depth, (matrix, bias, kernel, stride, pool) in enumerate(self._convolutions):
            if depth == 0 and self._spectral:
                x = _convolve_spectra(frames, matrix, kernel)
            else:
                windows = _windows(x if depth else _side_by_side(frames), kernel, stride)
                x = (windows.reshape(-1, len(matrix)) @ matrix).reshape(*windows.shape[:3], -1)
            if pool:
                x = _pool(x, pool[0], sum(pool[1:]))
            x += bias
            np.maximum(x, 0, out=x)
        if self.recipe.pixels == "whitened":
            x = (x - self._whitening("feature_mean")) * self._whitening("feature_scale")
        return x.reshape(len(x), -1)

    def _dense(self, x: np.ndarray, chance: StochasticMode) -> np.ndarray:
        x = self._linear("dense", x, chance)
        if self.recipe.layer_norm:
            x -= x.sum(1, keepdims=True) / x.shape[1]
            x /= np.sqrt(np.vecdot(x, x)[:, None] / x.shape[1] + 1e-5)
            x = x * self._weights["norm.weight"] + self._weights["norm.bias"]
        return np.maximum(x, 0 if self.recipe.activation == "relu" else 0.01 * x)

    def _remember(self, x: np.ndarray, memory: np.ndarray) -> np.ndarray:
        weights, width = self._weights, self.recipe.memory
        driven = x @ weights["memory.input.weight"].T + memory[:, :width] @ weights["memory.recurrent.weight"].T
        driven += weights["memory.input.bias"]
        gates = 0.5 + 0.5 * np.tanh(0.5 * driven[:, : 3 * width])  # a sigmoid that cannot overflow
        cell = gates[:, width:-width] * memory[:, width:] + gates[:, :width] * np.tanh(driven[:, -width:])
        return np.concatenate([gates[:, -width:] * np.tanh(cell), cell], 1)

    def _values(self, x: np.ndarray, chance: StochasticMode) -> np.ndarray:
        support = self._weights["support"]
        outputs = self._linear("advantage", x, chance).reshape(len(x), -1, len(support))
        if self.recipe.dueling:
            outputs += (self._linear("value", x, chance) - outputs.sum(1) / outputs.shape[1])[:, None]
        if self.recipe.head == "scalar":
            return outputs[..., 0]
        masses = np.exp(outputs - outputs.max(2, keepdims=True))
        return masses @ support / masses.sum(2)

    def _linear(self, name: str, x: np.ndarray, chance: StochasticMode) -> np.ndarray:
        weight = self._weights[f"{name}.weight"]
        y = x @ weight.T + self._weights[f"{name}.bias"]
        if self.recipe.noisy and chance.noise:
            noise = chance.generator.standard_normal(sum(weight.shape), np.float32)
            out, into = np.split(np.sign(noise) * np.sqrt(np.abs(noise)), [len(weight)])
            y += ((x * into) @ self._weights[f"{name}.weight_noise"].T + self._weights[f"{name}.bias_noise"]) * out
        return y


class _Convolution(NamedTuple):
    matrix: np.ndarray  # [kernel × kernel × channels, filters]
    bias: np.ndarray
    kernel: int
    stride: int
    pool: list[int]


def _side_by_side(frames: np.ndarray) -> np.ndarray:
    """Bytes [N, stack, H, W, C] to floats [N, H, W, stack · C]."""
    x = frames.transpose(0, 2, 3, 1, 4).astype(np.float32, order="C")
    return x.reshape(*x.shape[:3], -1)


def _convolve_spectra(frames: np.ndarray, matrix: np.ndarray, side: int) -> np.ndarray:
    picture, kernel, result = fft.transforms(frames.shape[2], side)
    channels, filters = len(matrix) // side**2, matrix.shape[1]
    kernels = (kernel @ matrix.reshape(side, -1)).reshape(len(kernel), -1, filters)
    maps = []
    for stack in frames:
        strips = sliding_window_view(picture @ fft.interleave(stack), side * channels, 1)[:, ::channels].copy()
        maps.append((result @ (strips @ kernels).reshape(len(kernel), -1)).reshape(len(result), -1, filters))
    return np.array(maps)


def _pool(x: np.ndarray, side: int, padding: int) -> np.ndarray:
    """Rows first and then columns, so that most comparisons run along whole rows."""
    for _ in range(2):
        starts = range(-padding, x.shape[1] + padding - side + 1, side)
        x = np.stack([x[:, max(start, 0) : start + side].max(1) for start in starts], 2)
    return x


def _windows(x: np.ndarray, side: int, stride: int) -> np.ndarray:
    """A view of [N, H, W, C] as [N, h, w, side, side, C], in a tenth of `sliding_window_view`'s time."""
    (count, height, width, channels), (image, row, column, channel) = x.shape, x.strides
    shape = (count, (height - side) // stride + 1, (width - side) // stride + 1, side, side, channels)
    return as_strided(x, shape, (image, row * stride, column * stride, row, column, channel))
