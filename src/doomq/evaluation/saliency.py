"""What an agent looks at: the pixels on which its choice depends most."""

import cv2
import numpy as np
import torch

from doomq.sight.seer import CHANNELS
from doomq.spec import Spec


def saliency(
    network: torch.nn.Module, spec: Spec, pictures: np.ndarray, inputs: np.ndarray, memory: np.ndarray
) -> np.ndarray:
    """For a stack [stack, H, W, C], each pixel's part in the best choices' lead over the rest, [H, W], from 0 to 1."""
    seen = (torch.from_numpy(pictures).permute(0, 3, 1, 2).flatten(0, 1)[None] / 255).requires_grad_()
    values, _ = network(seen, torch.from_numpy(inputs).reshape(1, -1), torch.from_numpy(memory))
    lead = torch.stack([group.max() - group.mean() for group in values[0].split(spec.sizes)]).sum()
    # The gradient alone also lights up plain walls, where a monster would matter if there were one.
    standing_out = (seen - seen.mean(3, keepdim=True)).detach()
    heat = (torch.autograd.grad(lead, seen)[0] * standing_out)[0].sum(0).abs().numpy()
    return heat / (heat.max() or 1)


def overlay(picture: np.ndarray, heat: np.ndarray) -> np.ndarray:
    """The screen's channels of the picture, dimmed, with the heat in orange."""
    glow = cv2.GaussianBlur(heat, (0, 0), 1)
    glow = (glow / (glow.max() or 1))[..., None] ** 2
    return (0.6 * picture * (1 - glow) + glow * (255, 160, 30)).astype(np.uint8)


def painted(picture: np.ndarray) -> np.ndarray:
    """The channels of sight: what is near is bright, creatures are red, pickups green and missiles blue."""
    nearness, masks = np.split(picture[..., -len(CHANNELS) :], [1], 2)
    return np.maximum(nearness // 2, masks)
