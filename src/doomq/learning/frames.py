"""The replay's frames on the learner's GPU, so that a batch's pixels never cross the bus."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from doomq.network.device import send

_SHARE_OF_FREE_MEMORY = 0.6  # the rest is for the networks and their activations


class DeviceFrames:
    """Indexed as the NumPy array that it stands in for, by environment and slot."""

    def __init__(self, shape: tuple[int, ...], device: torch.device) -> None:
        self._slots = shape[1]
        self._frames = torch.zeros((shape[0] * shape[1], *shape[2:]), dtype=torch.uint8, device=device)

    def __getitem__(self, where: Any) -> Tensor:
        return self._frames[self._rows(*where)]

    def __setitem__(self, where: Any, frames: np.ndarray | Tensor) -> None:
        self._frames.index_copy_(0, self._rows(*where), send(frames, self._frames.device))

    def take(self, frames: np.ndarray, rows: np.ndarray) -> Tensor:
        """These rows, gathered straight into the memory from which a GPU reads."""
        room = torch.empty((len(rows), *frames.shape[1:]), dtype=torch.uint8, pin_memory=self._frames.is_cuda)
        return torch.index_select(torch.from_numpy(frames), 0, torch.from_numpy(rows), out=room)

    def _rows(self, envs: int | np.ndarray, slots: np.ndarray) -> Tensor:
        return send(envs * self._slots + slots, self._frames.device)


def frames_on(device: torch.device, shape: tuple[int, ...]) -> DeviceFrames | None:
    """None unless the device is a GPU with room for them."""
    fits = device.type == "cuda" and math.prod(shape) < _SHARE_OF_FREE_MEMORY * torch.cuda.mem_get_info(device)[0]
    return DeviceFrames(shape, device) if fits else None
