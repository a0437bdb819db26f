"""The encoder for a large pooled first layer, which is nearly all of such a network's work, with its CPU shortcuts."""

import hashlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from doomq.network import fft
from doomq.network.architecture import Convolution
from doomq.network.encoder import ConvolutionalEncoder

MAX_CACHE_BYTES = 2**26


class FFTEncoder(ConvolutionalEncoder):
    _cache: dict[bytes, Tensor] | None = None

    def hold_still(self) -> None:
        """From here on, remember the features of each stack: most that are sampled have come up before."""
        self._cache = {}

    def forward(self, frames: Tensor) -> Tensor:
        if self._cache is None or not frames.is_cpu or frames.is_floating_point():
            return super().forward(frames)
        if len(self._cache) * 4 * self._architecture.features > MAX_CACHE_BYTES:
            self._cache.clear()
        features = []
        # Each stack is encoded alone, in fp32, so remembering cannot change a result by a bit.
        with torch.autocast("cpu", enabled=False):
            for stack in frames.contiguous():
                key = hashlib.sha256(stack.numpy().data).digest()
                if key not in self._cache:
                    self._cache[key] = super().forward(stack[None])
                features.append(self._cache[key])
        return torch.cat(features)

    def _first_layer(self, frames: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        if not frames.is_cpu or frames.is_floating_point():
            return super()._first_layer(frames, weight, bias)
        return _PooledConvolution.apply(frames, weight, self._architecture.convolutions[0]) + bias


class _PooledConvolution(torch.autograd.Function):
    """Bytes [N, stack, H, W, C] to pooled maps [N, h, w, filters], without the bias."""

    @staticmethod
    def forward(ctx: Any, frames: Tensor, weight: Tensor, layer: Convolution) -> Tensor:
        ctx.shape, ctx.pictures = weight.shape, [fft.interleave(stack) for stack in frames.numpy()]
        convolve = _directly if torch.is_autocast_enabled("cpu") else _through_spectra
        ctx.places, peaks = [], []
        for maps in convolve(ctx.pictures, weight):
            peak, places = F.max_pool2d(maps, layer.pool, padding=layer.padding, return_indices=True)
            peaks.append(peak.permute(0, 2, 3, 1))
            ctx.places.extend(places.flatten(2).contiguous().numpy())
        return torch.cat(peaks)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[None, Tensor, None]:
        """Only a peak that passed the ReLU has a gradient, so each filter sums a few windows instead of all."""
        filters, channels, side, _ = ctx.shape
        total, down = torch.zeros(side * filters, side * channels), np.arange(side)[:, None]
        by_filter = gradients[0].float().permute(0, 3, 1, 2).flatten(2).contiguous().numpy()
        for rows, places, gradient in zip(ctx.pictures, ctx.places, by_filter, strict=True):
            strips, live = _strips(_floats(rows), side, channels), np.flatnonzero(gradient != 0)
            # One bag of strips for each row of each filter.
            chosen = places.take(live) + down * strips.shape[1]
            starts = live.searchsorted(np.arange(filters) * places.shape[1]) + down * len(live)
            bags, offsets, shares = (
                torch.from_numpy(x.ravel()) for x in (chosen, starts, np.tile(gradient.take(live), side))
            )
            total += F.embedding_bag(bags, strips.flatten(0, 1), offsets, mode="sum", per_sample_weights=shares)
        return None, total.view(side, filters, side, channels).permute(1, 3, 0, 2), None


def _through_spectra(pictures: list[np.ndarray], weight: Tensor) -> Iterator[Tensor]:
    """A picture at a time, which keeps the unpooled maps in the processor's cache."""
    filters, channels, side, _ = weight.shape
    picture, kernel, result = map(torch.from_numpy, fft.transforms(len(pictures[0]), side))
    kernels = (kernel @ weight.permute(2, 3, 1, 0).flatten(1)).view(len(kernel), -1, filters)
    height = len(result)
    result = F.pad(result, (0, 0, 0, -height % 4))  # MKL's product is a fifth faster on whole fours of rows
    for rows in pictures:
        strips = _strips(picture @ _floats(rows), side, channels)
        yield (result @ strips.bmm(kernels).flatten(1))[:height].view(1, height, -1, filters).permute(0, 3, 1, 2)


def _directly(pictures: list[np.ndarray], weight: Tensor) -> Iterator[Tensor]:
    """For bf16, which holds a pixel exactly but has too few digits for a spectrum."""
    x = torch.from_numpy(np.stack(pictures)).bfloat16().unflatten(2, (-1, weight.shape[1]))
    yield F.conv2d(x.permute(0, 3, 1, 2), weight)


def _floats(rows: np.ndarray) -> Tensor:
    return torch.from_numpy(rows.astype(np.float32))


def _strips(rows: Tensor, side: int, channels: int) -> Tensor:
    """[H, W · channels] to [H, W - side + 1, side · channels]: what one row of a kernel covers at each place."""
    return rows.unfold(1, side * channels, channels).contiguous()
