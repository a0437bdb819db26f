"""Convolutions over frames that are stored as bytes, channels last, with patches folded into channels."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from doomq.network import fft
from doomq.network.fft_encoder import convolve_and_pool
from doomq.network.whitening import Whitening
from doomq.recipe.settings import Recipe


class Encoder(nn.Module):
    """Its parameters are those of ordinary convolutions on the unfolded picture, and so is its result."""

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        self._recipe = recipe
        self._spectral = fft.suits(recipe)
        self._colours = 1 if recipe.grey else 3
        channels = [self._colours * recipe.frame_stack, *(layer[0] for layer in recipe.convolutions)]
        self._layers = [nn.Conv2d(n, *layer[:3]) for n, layer in zip(channels, recipe.convolutions, strict=False)]  # type: ignore[arg-type]
        self.convolutions = nn.ModuleList(self._layers)
        self.whitening = Whitening(recipe) if recipe.pixels == "whitened" else None

    def forward(self, frames: Tensor) -> Tensor:
        """Bytes [N, stack, h, w, c] to features [N, F]."""
        maps = self._maps(frames)
        return (self.whitening(maps) if self.whitening else maps).flatten(1)

    @torch.no_grad()
    def calibrate(self, frames: Tensor) -> None:
        if self.whitening:
            self.whitening.measure_pixels(frames)
            self.whitening.measure_features(self._maps(frames))

    def _maps(self, frames: Tensor) -> Tensor:
        first, *shapes = self._recipe.convolutions
        weight, bias = self._fold(self._layers[0])
        if self._spectral and frames.is_cpu:
            x = convolve_and_pool(frames, weight, first[3:]) + bias
        else:
            x = _as_float(frames.movedim(1, 3).flatten(3))
            x = _pool(_convolve(x, weight, bias, first[2] // self._recipe.patch), first[3:])
        for layer, (_, _, stride, *pool) in zip(self._layers[1:], shapes, strict=True):
            x = _pool(_convolve(x.relu(), layer.weight, layer.bias, stride), pool)
        return x.relu()

    def _fold(self, layer: nn.Conv2d) -> tuple[Tensor, Tensor]:
        """Fold the first kernel as the frames are folded, and scale it in place of the many more pixels."""
        recipe, patch = self._recipe, self._recipe.patch
        filters, side = layer.out_channels, layer.kernel_size[0] // patch
        weight = layer.weight.view(filters, recipe.frame_stack, self._colours, side, patch, side, patch)
        weight = weight.permute(0, 3, 5, 1, 4, 6, 2).flatten(4)
        assert layer.bias is not None
        if self.whitening:
            weight, bias = self.whitening.fold_into(weight, layer.bias)
        else:
            dark, spread = recipe.pixel_scale
            weight, bias = weight / spread, layer.bias - weight.flatten(1).sum(1) * (dark / spread)
        return weight.flatten(3).permute(0, 3, 1, 2), bias


def _convolve(x: Tensor, weight: Tensor, bias: Tensor | None, stride: int) -> Tensor:
    """A convolution from [N, H, W, C] to [N, h, w, filters]."""
    if weight.shape[2] != stride:
        return F.conv2d(x.permute(0, 3, 1, 2), weight, bias, stride).permute(0, 2, 3, 1)
    # Windows that do not overlap make one matrix product, which is much faster on few channels.
    if stride > 1:
        rows, columns = x.shape[1] // stride, x.shape[2] // stride
        x = x[:, : rows * stride, : columns * stride].reshape(len(x), rows, stride, columns, -1)
        x = x.transpose(2, 3).flatten(3)
    return F.linear(x, weight.permute(0, 2, 3, 1).flatten(1), bias)


def _pool(x: Tensor, pool: list[int]) -> Tensor:
    """It comes before the ReLU, which gives the same result on far fewer numbers."""
    return F.max_pool2d(x.permute(0, 3, 1, 2), pool[0], padding=sum(pool[1:])).permute(0, 2, 3, 1) if pool else x


def _as_float(frames: Tensor) -> Tensor:
    if torch.is_autocast_enabled(frames.device.type):
        return frames.bfloat16()  # exact, and half as much to write as fp32
    # On some CPUs NumPy's conversion is several times faster than torch's.
    return torch.from_numpy(frames.numpy().astype("f4", order="C")) if frames.is_cpu else frames.float()
