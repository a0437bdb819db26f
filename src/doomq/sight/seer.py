"""Its layers, and its pass in the compiled kernels.

`benchmarks/sight` trained it, once. Stored agents depend on its weights, so those can never change.
"""

import functools
import threading
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors.numpy import load_file

from doomq.experience import Weights
from doomq.network.compiled.library import LANES, Fixed, bound, library, run


class Layer(NamedTuple):
    filters: int
    kernel: int
    stride: int = 1
    dilation: int = 1  # of its rows

    @property
    def padding(self) -> tuple[int, int]:
        return (self.kernel - self.stride) // 2 * self.dilation, (self.kernel - self.stride) // 2


CHANNELS = ("nearness", "creatures", "pickups", "missiles")
HEIGHT, WIDTH = 120, 160  # of the screen
CELL = 8  # the last layer gives a square of this many pixels a side at once, at half the size
LAYERS = Layer(32, 4, 4), Layer(48, 2, 2), Layer(48, 3), Layer(48, 3, 1, 2), Layer(len(CHANNELS) * CELL**2 // 4, 1)
SCALE = 32  # between bytes and the network's own numbers
# Less its mean, a colour's logarithm is the same in any light. The fourth input is the row, which tells of distance.
LOGARITHM = np.round(np.log1p(np.arange(256) / 6) * 255 / np.log1p(255 / 6)).astype(np.uint8)
ROWS = np.arange(8, 8 + 2 * HEIGHT, 2, dtype=np.uint8)
# It plays in whole numbers. Inputs are this much finer than bytes; activations stay under 200, and have room for 512.
FINER, _UNIT, _TOP = 128, 1 / 64, 2**15 - 1
WEIGHTS = Path(__file__).with_name("weights.safetensors")


def window_around(top: int, bottom: int) -> slice:
    """The rows that it is shown, to tell of these: whole cells, and enough of them to know a creature by."""
    height = max(-(-(bottom - top + top % 2) // CELL) * CELL, 6 * CELL)
    start = min(max((top + bottom - height) // 2, bottom + bottom % 2 - height, 0), top, HEIGHT - height) // 2 * 2
    return slice(start, start + height)


def weights() -> Weights:
    return load_file(WEIGHTS)


class Integers(NamedTuple):
    """A layer whose result is floor(sums × grain + bias), kept from 0 to `top`."""

    kernel: np.ndarray
    grain: np.ndarray
    bias: np.ndarray
    top: int


def in_integers() -> Iterator[Integers]:
    arrays, units = weights(), [1 / (SCALE * FINER), *[_UNIT] * (len(LAYERS) - 1), 1 / SCALE]
    for at, (given, wanted) in enumerate(pairwise(units)):
        weight, bias = arrays[f"layers.{at}.weight"] * (given / wanted), arrays[f"layers.{at}.bias"] / wanted
        # The finest at which no sum can overflow, whatever the picture.
        grain = np.maximum(abs(weight).sum((1, 2, 3)) / 65_000, abs(weight).max((1, 2, 3)) / _TOP)
        kernel = np.round(weight / grain[:, None, None, None]).astype(np.int16)
        yield Integers(kernel, grain, bias + 0.5, _TOP if at < len(LAYERS) - 1 else 255)


def see(screen: np.ndarray, window: slice) -> np.ndarray:
    """Bytes [HEIGHT / 2, WIDTH / 2, channels], which are blank outside the window."""
    seen = np.zeros((HEIGHT // 2, WIDTH // 2, len(CHANNELS)), np.uint8)
    seen[window.start // 2 : window.stop // 2] = _seer(window.start, window.stop)(screen)
    return seen


@functools.cache
def _seer(start: int, stop: int) -> Callable[[np.ndarray], np.ndarray]:
    return (Seer if library() else _in_torch)(slice(start, stop))


class Seer:
    """The network in the compiled kernels, for one window."""

    def __init__(self, window: slice) -> None:
        self._window, self._lock = window, threading.Lock()
        self._colours = np.zeros((window.stop - window.start, WIDTH, 3), np.uint8)
        x = np.zeros((*self._colours.shape[:2], 4), np.int16)
        x[..., 3] = (ROWS[window, None].astype(int) - 128) * FINER
        table = LOGARITHM.astype(np.int16) * FINER
        self._steps = [bound("look_up", x.ravel(), self._colours.ravel(), x.size // 4, table)]
        for layer, following, integers in zip(LAYERS, [*LAYERS[1:], None], in_integers(), strict=True):
            x = self._convolved(x, layer, following, integers)
        self._seen = x

    def __call__(self, screen: np.ndarray) -> np.ndarray:
        with self._lock:
            self._colours[:] = screen[self._window]
            run(self._steps)
            return self._seen.astype(np.uint8)

    def _convolved(self, x: np.ndarray, layer: Layer, following: Layer | None, integers: Integers) -> np.ndarray:
        """The input and the result each have the padding that the layer which reads them needs."""
        starts = _places(x)[:: layer.stride, :: layer.stride]
        height, width = np.subtract(starts.shape, np.multiply(layer.padding, 2))
        if following:
            above, beside = following.padding
            y = np.zeros((height + 2 * above, width + 2 * beside, layer.filters), np.int16)
            ends, apart = _places(y)[above : above + height, beside : beside + width], LANES
        else:  # each strip of filters is one row of a cell
            y = np.zeros((height * CELL // 2, width * CELL // 2, len(CHANNELS)), np.int16)
            ends, apart = _places(y)[:: CELL // 2, :: CELL // 2], y[0].size
        kernel, grain, bias, top = integers
        kernel = kernel.transpose(2, 3, 1, 0).reshape(-1, 2, layer.filters // LANES, LANES).transpose(2, 0, 3, 1)
        fixed = Fixed(
            y, x, kernel, starts[:height, :width], ends, grain, bias, ends.size,
            layer.kernel, layer.kernel * x.shape[2], layer.dilation * x[0].size, len(kernel), apart, top,
        )  # fmt: skip
        self._steps.append(bound("convolve_fixed", fixed))
        return y


def _places(array: np.ndarray) -> np.ndarray:
    """Where each pixel's numbers begin."""
    return np.arange(0, array.size, array.shape[2]).reshape(array.shape[:2])


def _in_torch(window: slice) -> Callable[[np.ndarray], np.ndarray]:
    import torch

    from doomq.sight.module import SightModule

    module = SightModule(window)
    return lambda screen: module(torch.tensor(screen)).permute(1, 2, 0).numpy()
