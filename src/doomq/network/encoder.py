"""Convolutions over frames that are stored as bytes, channels last, with patches folded into channels."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from doomq.network.architecture import Architecture, Convolution
from doomq.network.whitening import Whitening


class Encoder(nn.Module):
    """From frames, which are bytes [N, stack, h, w, c], to features [N, F].

    It also takes pictures, which are floats from 0 to 1, [N, channels, height, width].
    """

    def calibrate(self, frames: Tensor) -> None:
        """Told of the first batch, before the first update."""

    def drift(self, frames: Tensor) -> Tensor | None:
        """If it centres its features: how far off centre they are on these frames, for `Network.recentre`."""
        return None

    def held_centred(self, features: Tensor) -> Tensor:
        """The features of a batch's trained steps, as the losses are to have them."""
        return features

    def hold_still(self) -> None:
        """Told that these weights, a target network's, will stay as they now are for many updates."""


class ConvolutionalEncoder(Encoder):
    """Its parameters are those of ordinary convolutions on the unfolded picture, and so is its result."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self._architecture = architecture
        layers = architecture.convolutions
        channels = [architecture.picture_shape[0], *(layer.filters for layer in layers)]
        self.layers = [nn.Conv2d(n, *layer[:3]) for n, layer in zip(channels, layers, strict=False)]
        self.convolutions = nn.ModuleList(self.layers)
        self.whitening = Whitening(architecture) if architecture.pixels == "whitened" else None

    def forward(self, frames: Tensor) -> Tensor:
        maps = self._maps(frames) if frames.dim() == 5 else self._maps_of_pictures(frames)
        return (self.whitening(maps) if self.whitening else maps).flatten(1)

    @torch.no_grad()
    def calibrate(self, frames: Tensor) -> None:
        if self.whitening:
            pixels, features = self.whitening.measured
            if not pixels:
                self.whitening.measure_pixels(frames)
            if not features:
                self.whitening.measure_features(self._maps(frames))

    @torch.no_grad()
    def drift(self, frames: Tensor) -> Tensor | None:
        return self.whitening.drift(self._maps(frames)) if self.whitening else None

    def held_centred(self, features: Tensor) -> Tensor:
        return self.whitening.held_centred(features) if self.whitening else features

    def _maps_of_pictures(self, pictures: Tensor) -> Tensor:
        """The plain way, through each layer as a module, for a user's hooks and for ONNX."""
        dark, spread = self._architecture.pixel_scale
        x = (255 * pictures - dark) / spread
        if whitening := self.whitening:
            frames = as_frames(255 * pictures, self._architecture)
            x = as_pictures((frames - whitening.pixel_mean) @ whitening.pixel_basis, self._architecture.patch)
        for layer, shape in zip(self.layers, self._architecture.convolutions, strict=True):
            x = layer(x).relu()
            x = F.max_pool2d(x, shape.pool, padding=shape.padding) if shape.pool else x
        return x.permute(0, 2, 3, 1)

    def _maps(self, frames: Tensor) -> Tensor:
        x = self._first_layer(frames, *self.first_kernel())
        for layer, shape in zip(self.layers[1:], self._architecture.convolutions[1:], strict=True):
            x = _pool(_convolve(x.relu(), layer.weight, layer.bias, shape.stride), shape)
        return x.relu()

    def _first_layer(self, frames: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        shape, x = self._architecture.convolutions[0], as_float(frames.movedim(1, 3)).flatten(3)
        return _pool(_convolve(x, weight, bias, shape.stride // self._architecture.patch), shape)

    def first_kernel(self) -> tuple[Tensor, Tensor]:
        """Fold the first kernel as the frames are folded, and scale it in place of the many more pixels."""
        architecture, patch, layer = self._architecture, self._architecture.patch, self.layers[0]
        filters, side = layer.out_channels, layer.kernel_size[0] // patch
        weight = layer.weight.view(filters, architecture.frame_stack, -1, side, patch, side, patch)
        weight = weight.permute(0, 3, 5, 1, 4, 6, 2).flatten(4)
        assert layer.bias is not None
        if self.whitening:
            weight, bias = self.whitening.fold_into(weight, layer.bias)
        else:
            dark, spread = architecture.pixel_scale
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


def _pool(x: Tensor, layer: Convolution) -> Tensor:
    """It comes before the ReLU, which gives the same result on far fewer numbers."""
    if not layer.pool:
        return x
    return F.max_pool2d(x.permute(0, 3, 1, 2), layer.pool, padding=layer.padding).permute(0, 2, 3, 1)


def as_pictures(frames: Tensor, patch: int) -> Tensor:
    """Frames [N, stack, h, w, c] to [N, channels, height, width], on the same scale."""
    count, stack, rows, columns, _ = frames.shape
    pixels = frames.reshape(count, stack, rows, columns, patch, patch, -1).permute(0, 1, 6, 2, 4, 3, 5)
    return pixels.reshape(count, -1, rows * patch, columns * patch)


def as_frames(pictures: Tensor, architecture: Architecture) -> Tensor:
    """The reverse."""
    patch, (rows, columns, depth) = architecture.patch, architecture.frame_shape
    pixels = pictures[:, :, : rows * patch, : columns * patch]
    pixels = pixels.reshape(-1, architecture.frame_stack, depth // patch**2, rows, patch, columns, patch)
    return pixels.permute(0, 1, 3, 5, 4, 6, 2).reshape(-1, architecture.frame_stack, rows, columns, depth)


def as_float(frames: Tensor) -> Tensor:
    kind = torch.bfloat16 if torch.is_autocast_enabled(frames.device.type) else torch.float32  # both are exact
    return frames.to(kind, memory_format=torch.contiguous_format)
