"""The network of the aid `sight` in torch, for training it, for ONNX, and where there are no compiled kernels."""

import torch
from torch import Tensor, nn

from doomq.experience import Weights
from doomq.sight.seer import CELL, LAYERS, LOGARITHM, ROWS, SCALE


class SightNetwork(nn.Module):
    def __init__(self, weights: Weights | None = None) -> None:
        super().__init__()
        depths = [4, *(layer.filters for layer in LAYERS)]
        self.layers = nn.ModuleList(
            nn.Conv2d(depth, own.filters, own.kernel, own.stride, own.padding, (own.dilation, 1))
            for depth, own in zip(depths, LAYERS, strict=False)
        )
        self.register_buffer("logarithm", torch.from_numpy(LOGARITHM).float(), persistent=False)
        self.register_buffer("rows", torch.from_numpy(ROWS).float()[:, None], persistent=False)
        if weights:
            self.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()})

    def forward(self, screen: Tensor, window: slice) -> Tensor:
        """What `Seer` gives for these rows of a screen [height, width, 3], but with its channels first."""
        colours = self.logarithm[screen[None, window].long()].permute(0, 3, 1, 2)  # type: ignore[index]
        return self.unclipped(colours, window)[0].clamp(0, 255).round()

    def unclipped(self, colours: Tensor, window: slice) -> Tensor:
        """From the colours' logarithms [N, 3, height, width] to [N, channels, height / 2, width / 2]."""
        rows = self.rows[window].expand_as(colours[:, :1]) - 128  # type: ignore[index]
        x = torch.cat([colours - colours.mean((2, 3), keepdim=True), rows], 1) / SCALE
        for layer in self.layers[:-1]:
            x = layer(x).relu()
        x = SCALE * self.layers[-1](x)
        count, _, height, width = x.shape
        cells = x.reshape(count, CELL // 2, CELL // 2, -1, height, width).permute(0, 3, 4, 1, 5, 2)
        return cells.reshape(count, -1, height * CELL // 2, width * CELL // 2)
