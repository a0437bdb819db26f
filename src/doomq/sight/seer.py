"""Its layers, and its pass in the compiled kernels.

`benchmarks/sight` trained it, once. Stored agents depend on its weights, so those can never change.
"""

import functools
import threading
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from safetensors.numpy import load_file

from doomq.experience import Weights
from doomq.network.compiled.library import Step, bound, library, matrix, packed, run, zeros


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
WEIGHTS = Path(__file__).with_name("weights.safetensors")


def window_around(top: int, bottom: int) -> slice:
    """The rows that it is shown, to tell of these: whole cells, and enough of them to know a creature by."""
    height = max(-(-(bottom - top + top % 2) // CELL) * CELL, 6 * CELL)
    start = min(max((top + bottom - height) // 2, bottom + bottom % 2 - height, 0), top, HEIGHT - height) // 2 * 2
    return slice(start, start + height)


def weights() -> Weights:
    return load_file(WEIGHTS)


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
        self._window, self._lock, arrays = window, threading.Lock(), weights()
        self._colours, self._mean = np.zeros((window.stop - window.start, WIDTH, 4), np.uint8), zeros(16, 4)
        self._steps: list[Step] = []
        x = self._colours
        for at, layer in enumerate(LAYERS):
            scale = 1 / SCALE if at == 0 else SCALE if at == len(LAYERS) - 1 else 1
            bias = arrays[f"layers.{at}.bias"] * max(scale, 1)
            x = self._convolved(x, layer, arrays[f"layers.{at}.weight"] * scale, bias)
        self._cells = x.reshape(len(x), -1)

    def __call__(self, screen: np.ndarray) -> np.ndarray:
        with self._lock:
            cv2.cvtColor(cv2.LUT(screen[self._window], LOGARITHM), cv2.COLOR_RGB2RGBA, self._colours)
            self._colours[..., 3] = ROWS[self._window, None]
            self._mean[:] = *cv2.mean(self._colours)[:3], 128
            run(self._steps)
            cells = cv2.convertScaleAbs(self._cells)
        strips = cells.view(f"V{len(CHANNELS) * CELL // 2}").reshape(len(cells), WIDTH // CELL, CELL // 2)
        return np.ascontiguousarray(strips.swapaxes(1, 2)).view(np.uint8).reshape(-1, WIDTH // 2, len(CHANNELS))

    def _convolved(self, x: np.ndarray, layer: Layer, weight: np.ndarray, bias: np.ndarray) -> np.ndarray:
        (height, width, depth), (above, beside) = x.shape, layer.padding
        if beside:
            padded = zeros(height + 2 * above, width + 2 * beside, depth)
            self._steps.append(functools.partial(np.copyto, padded[above:-above, beside:-beside], x))
            x = padded
        corners = np.ix_(range(0, height, layer.stride), range(0, width, layer.stride))
        starts = np.ravel_multi_index(corners, x.shape[:2]) * depth
        kernel, fill = packed(np.ascontiguousarray(weight.transpose(2, 3, 1, 0)).reshape(-1, layer.filters))
        fill()
        y, mean = zeros(*starts.shape, layer.filters), self._mean.ravel() if x is self._colours else None
        windows = starts.ravel(), layer.kernel, layer.dilation * x.shape[1] * depth, matrix(24, weight[0].size)
        biases = np.broadcast_to(bias, (2, layer.filters))
        self._steps.append(bound("convolve", y.reshape(-1, layer.filters), x.ravel(), mean, *windows, kernel, biases))
        return y


def _in_torch(window: slice) -> Callable[[np.ndarray], np.ndarray]:
    import torch

    from doomq.sight.module import SightNetwork

    network = SightNetwork(weights()).requires_grad_(False)
    return lambda screen: network(torch.tensor(screen), window).permute(1, 2, 0).numpy()
