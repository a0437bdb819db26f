"""Convolutions over frames that are stored as bytes, channels last, with patches folded into channels."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from doomq.recipe.settings import Recipe


class Encoder(nn.Module):
    """Its parameters are those of ordinary convolutions on the unfolded picture, and so is its result."""

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        self._recipe = recipe
        self._colours = 1 if recipe.grey else 3
        channels = [self._colours * recipe.frame_stack, *(layer[0] for layer in recipe.convolutions)]
        self._layers = [nn.Conv2d(n, *layer[:3]) for n, layer in zip(channels, recipe.convolutions, strict=False)]  # type: ignore[arg-type]
        self.convolutions = nn.ModuleList(self._layers)

    def forward(self, frames: Tensor) -> Tensor:
        """Bytes [N, stack, h, w, c] to features [N, F]."""
        x = frames.movedim(1, 3).flatten(3).float().permute(0, 3, 1, 2)
        for depth, (layer, shape) in enumerate(zip(self._layers, self._recipe.convolutions, strict=True)):
            x = layer(x) if depth else self._first(layer, x)
            if len(shape) > 3:
                # Pooling before the ReLU gives the same result on far fewer numbers.
                x = F.max_pool2d(x, shape[3], padding=shape[4] if len(shape) > 4 else 0)
            x = torch.relu_(x)
        return x.permute(0, 2, 3, 1).flatten(1)

    def _first(self, layer: nn.Conv2d, x: Tensor) -> Tensor:
        """Fold the kernel as the frames are folded, and scale it in place of the many more pixels."""
        recipe, patch = self._recipe, self._recipe.patch
        filters, kernel, stride = recipe.convolutions[0][:3]
        side = kernel // patch
        weight = layer.weight.view(filters, recipe.frame_stack, self._colours, side, patch, side, patch)
        weight = weight.permute(0, 3, 5, 1, 4, 6, 2).reshape(filters, side, side, -1).permute(0, 3, 1, 2)
        if recipe.centre_pixels:
            return F.conv2d(x.sub_(64), weight / 32, layer.bias, stride // patch)
        return F.conv2d(x, weight / 255, layer.bias, stride // patch)
