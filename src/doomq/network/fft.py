"""A convolution down a picture's columns as products of spectra, which for a tall kernel are far fewer."""

import functools
from typing import NamedTuple

import cv2
import numpy as np


class Transforms(NamedTuple):
    """`result @ ((kernel @ w) * (picture @ x))` is `numpy.correlate(x, w)`."""

    picture: np.ndarray  # [products, height]
    kernel: np.ndarray  # [products, taps]
    result: np.ndarray  # [height - taps + 1, products]


@functools.cache
def transforms(height: int, taps: int) -> Transforms:
    """A discrete Fourier transform, with each complex product made from three real ones."""
    period = height | 1  # odd, so that only frequency 0 is purely real
    angles = 2 * np.pi / period * np.outer(np.arange(1, period // 2 + 1), np.arange(height))
    cos, sin, ones = np.cos(angles), np.sin(angles), np.ones(height)
    picture = np.vstack([ones, cos, sin, cos + sin])
    kernel = np.vstack([ones, cos, sin, sin - cos])[:, :taps]
    result = np.vstack([ones / 2, cos - sin, cos + sin, -sin]).T[: height - taps + 1] * (2 / period)
    return Transforms(*(matrix.astype(np.float32, order="C") for matrix in (picture, kernel, result)))


def pays(channels: int, height: int, kernel: int, filters: int) -> bool:
    """Whether a convolution of stride 1 needs under half the multiplications this way."""
    rows, products = height - kernel + 1, 1.5 * height
    spectral = products * (height * channels + kernel * channels * filters + rows * filters)
    return 2 * spectral < rows * kernel**2 * channels * filters


def interleave(frames: np.ndarray) -> np.ndarray:
    """[stack, H, W, C] to [H, W · stack · C], which OpenCV does several times faster than NumPy."""
    return cv2.merge(list(frames)).reshape(frames.shape[1], -1)
