"""The aid `sight` in torch, for ONNX and where there are no compiled kernels. It rounds wherever they do."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from doomq.sight.seer import CELL, FINER, LAYERS, LOGARITHM, ROWS, in_integers


class SightModule(nn.Module):
    def __init__(self, window: slice) -> None:
        super().__init__()
        self._window = window
        self._logarithm = torch.from_numpy(LOGARITHM).float() * FINER
        self._rows = (torch.from_numpy(ROWS[window, None]).float() - 128) * FINER
        self._layers = [([torch.from_numpy(array).float() for array in arrays], top) for *arrays, top in in_integers()]

    def forward(self, screen: Tensor) -> Tensor:
        """What `Seer` gives for a screen [height, width, 3], but with its channels first."""
        colours = self._logarithm[screen[None, self._window].long()].permute(0, 3, 1, 2)
        means = (colours.double().mean((2, 3), keepdim=True) + 0.5).floor().float()
        x = torch.cat([colours - means, self._rows.expand_as(colours[:, :1])], 1)
        for layer, ((kernel, grain, bias), top) in zip(LAYERS, self._layers, strict=True):
            sums = F.conv2d(x, kernel, None, layer.stride, layer.padding, (layer.dilation, 1))
            x = (sums * grain[:, None, None] + bias[:, None, None]).floor().clamp(0, top)
        return unfolded(x)[0]


def unfolded(x: Tensor) -> Tensor:
    """From the last layer's cells to [N, channels, height / 2, width / 2]."""
    count, _, height, width = x.shape
    cells = x.reshape(count, CELL // 2, CELL // 2, -1, height, width).permute(0, 3, 4, 1, 5, 2)
    return cells.reshape(count, -1, height * CELL // 2, width * CELL // 2)
