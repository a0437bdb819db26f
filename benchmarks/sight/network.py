"""Sight's network as it is trained, before its numbers are made whole."""

import torch
from torch import nn

from doomq.sight.module import unfolded
from doomq.sight.seer import LAYERS, LOGARITHM, ROWS, SCALE


class SightNetwork(nn.Module):
    def __init__(self):
        super().__init__()
        depths = [4, *(layer.filters for layer in LAYERS)]
        self.layers = nn.ModuleList(
            nn.Conv2d(depth, own.filters, own.kernel, own.stride, own.padding, (own.dilation, 1))
            for depth, own in zip(depths, LAYERS, strict=False)
        )
        self.register_buffer("logarithm", torch.from_numpy(LOGARITHM).float(), persistent=False)
        self.register_buffer("rows", torch.from_numpy(ROWS).float()[:, None], persistent=False)

    def forward(self, colours, window):
        """From the colours' logarithms [N, 3, height, width] to [N, channels, height / 2, width / 2], unclipped."""
        rows = self.rows[window].expand_as(colours[:, :1]) - 128
        x = torch.cat([colours - colours.mean((2, 3), keepdim=True), rows], 1) / SCALE
        for layer in self.layers[:-1]:
            x = layer(x).relu()
        return unfolded(SCALE * self.layers[-1](x))
