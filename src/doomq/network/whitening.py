"""Scalings on both sides of the convolutions, measured on the first batch unless a warm start brought them.

Neighbouring pixels and colours are nearly equal, and most features are the same walls in every frame. Taking that out
leaves the gradient to what varies, such as a distant monster.
"""

import torch
from torch import Tensor, nn

from doomq.network.architecture import Architecture

_FLOOR = 0.003  # of the mean variance: fainter directions are not raised all the way
_SIGHT_SPREAD = 64  # its channels are only scaled: a first batch may hold no missile at all
_BESIDE_SIGHT = 0.2  # the plain picture's gain, which is low so that the agent leans on what holds on every map


class Whitening(nn.Module):
    pixel_mean: Tensor
    pixel_basis: Tensor
    feature_mean: Tensor
    feature_scale: Tensor

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self._architecture = architecture
        patch, (rows, _, filters) = architecture.frame_shape[2], architecture.feature_maps[-1]
        self.register_buffer("pixel_mean", torch.zeros(patch))
        self.register_buffer("pixel_basis", torch.eye(patch) / 255)
        self.register_buffer("feature_mean", torch.zeros(rows, 1, filters))
        self.register_buffer("feature_scale", torch.ones(1))

    @property
    def measured(self) -> tuple[bool, bool]:
        """Of the pixels, and of the features."""
        return bool(self.pixel_mean.any()), bool(self.feature_scale != 1)

    def measure_pixels(self, frames: Tensor) -> None:
        """ZCA over the patches of frames [..., patch], and their mirror images."""
        side = self._architecture.patch
        patches = frames.reshape(-1, side, side, len(self.pixel_mean) // side**2)
        patches = torch.cat([patches, patches.flip(2)]).flatten(1).double()
        mean = patches.mean(0)
        patches -= mean
        channels, sight = len(mean) // side**2, self._architecture.channels_of_sight
        plain = (torch.arange(len(mean), device=mean.device) % channels < channels - sight).nonzero()
        variances, directions = torch.linalg.eigh((patches.T @ patches / len(patches))[plain, plain.T])
        whitener = directions * (variances + _FLOOR * variances.mean() + 1).rsqrt() @ directions.T
        basis = torch.eye(len(mean), device=mean.device).double() / _SIGHT_SPREAD
        basis[plain, plain.T] = whitener * (_BESIDE_SIGHT if sight else 1)
        self.pixel_mean.copy_(mean)
        self.pixel_basis.copy_(basis)

    def measure_features(self, maps: Tensor) -> None:
        """The mean of each row and filter of maps [N, h, w, filters], and one spread for all."""
        self.feature_mean.copy_(self._mean(maps))
        self.feature_scale.copy_(((maps - self.feature_mean).square().mean() + 1e-4).rsqrt())

    def drift(self, maps: Tensor) -> Tensor:
        """How far their mean is from the one that is taken out."""
        return self._mean(maps) - self.feature_mean

    def held_centred(self, features: Tensor) -> Tensor:
        """The same features, whose gradient, as in batch normalisation, has no part that would move their mean.

        That mean acts as a second bias of the next layer, but a far stronger one, and Adam's steps overshoot it.
        """
        maps = features.reshape(-1, *self._architecture.feature_maps[-1])
        mean = maps.mean((0, 2), keepdim=True)
        return (maps - (mean - mean.detach())).view_as(features)

    def _mean(self, maps: Tensor) -> Tensor:
        mean = maps.mean((0, 2)).unsqueeze(1)
        return (mean + mean.flip(2)) / 2 if self._architecture.mirror else mean

    def fold_into(self, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        """A kernel [filters, ..., patch] on whitened patches, as one on raw bytes: far fewer numbers to scale."""
        weight = weight @ self.pixel_basis
        return weight, bias - (weight @ self.pixel_mean).flatten(1).sum(1)

    def forward(self, maps: Tensor) -> Tensor:
        return torch.addcmul(-self.feature_mean * self.feature_scale, maps, self.feature_scale)
