"""A first convolution and its max-pool as one step, for the layers that `spectrum.suits`, in fp32 on a CPU.

It takes a picture at a time, which keeps the unpooled maps in the processor's cache.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from doomq.network import spectrum


def convolve_and_pool(frames: Tensor, weight: Tensor, pool: list[int]) -> Tensor:
    """Bytes [N, stack, H, W, C] to [N, h, w, filters], without the bias. `pool` is its side and any padding."""
    return _PooledConvolution.apply(frames, weight, pool)


class _PooledConvolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, frames: Tensor, weight: Tensor, pool: list[int]) -> Tensor:
        filters, channels, side, _ = ctx.shape = weight.shape
        picture, kernel, result = map(torch.from_numpy, spectrum.transforms(frames.shape[2], side))
        kernels = (kernel @ weight.permute(2, 3, 1, 0).flatten(1)).view(len(kernel), -1, filters)
        height = len(result)
        result = F.pad(result, (0, 0, 0, -height % 4))  # MKL's product is a fifth faster on whole fours of rows
        ctx.pictures, ctx.places, peaks = [spectrum.interleave(stack) for stack in frames.numpy()], [], []
        for rows in ctx.pictures:
            strips = _strips(picture @ _floats(rows), side, channels)
            maps = (result @ strips.bmm(kernels).flatten(1))[:height].view(1, height, -1, filters)
            peak, place = F.max_pool2d(maps.permute(0, 3, 1, 2), pool[0], padding=sum(pool[1:]), return_indices=True)
            peaks.append(peak.permute(0, 2, 3, 1))
            ctx.places.append(place.numpy().reshape(filters, -1))
        return torch.cat(peaks)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[None, Tensor, None]:
        """Only a peak that passed the ReLU has a gradient, so each filter sums a few windows instead of all."""
        filters, channels, side, _ = ctx.shape
        total, down = torch.zeros(side * filters, side * channels), np.arange(side)[:, None]
        by_filter = gradients[0].permute(0, 3, 1, 2).flatten(2).contiguous().numpy()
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


def _floats(rows: np.ndarray) -> Tensor:
    return torch.from_numpy(rows.astype(np.float32))


def _strips(rows: Tensor, side: int, channels: int) -> Tensor:
    """[H, W · channels] to [H, W - side + 1, side · channels]: what one row of a kernel covers at each place."""
    return rows.unfold(1, side * channels, channels).contiguous()
