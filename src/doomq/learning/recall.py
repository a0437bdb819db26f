"""The target network's features of frames that it has already seen since its weights last changed."""

import hashlib

import torch
from torch import Tensor

from doomq.network.model import Network

MAX_BYTES = 2**26


class Recall:
    def __init__(self, network: Network) -> None:
        self._network = network
        self._features: dict[bytes, Tensor] = {}

    def see(self, frames: Tensor) -> Tensor:
        """As `Network.see`, in fp32. Each stack is encoded alone, so remembering cannot change a result by a bit."""
        if len(self._features) * 4 * self._network.recipe.features > MAX_BYTES:
            self.forget()
        seen = []
        for stack in frames.flatten(0, 1).contiguous():
            key = hashlib.sha256(stack.numpy().data).digest()
            if key not in self._features:
                self._features[key] = self._network.encoder(stack[None])
            seen.append(self._features[key])
        return torch.cat(seen).unflatten(0, frames.shape[:2])

    def forget(self) -> None:
        self._features.clear()
