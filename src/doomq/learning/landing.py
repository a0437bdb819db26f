"""Fixed places on a device for named arrays that keep their shapes from one delivery to the next."""

import itertools
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

Arrays = Mapping[str, np.ndarray | Tensor]
_ALIGNMENT = 256  # bytes; the fastest kernels need it


class Landing:
    """NumPy arrays cross as one block, because each copy costs the host more than its bytes do."""

    def __init__(self, like: Arrays, device: torch.device) -> None:
        crossing = {name: array for name, array in like.items() if isinstance(array, np.ndarray)}
        sizes = [array.nbytes + -array.nbytes % _ALIGNMENT for array in crossing.values()]
        self._starts = dict(zip(crossing, itertools.accumulate(sizes, initial=0), strict=False))
        self._block = torch.empty(sum(sizes), dtype=torch.uint8, device=device)
        self.tensors = {name: self._place(name, torch.as_tensor(array)) for name, array in like.items()}

    def deliver(self, arrays: Arrays) -> None:
        # Pinned, or the copy waits for the GPU's queue; new, because the last one may not have crossed yet.
        block = torch.empty(len(self._block), dtype=torch.uint8, pin_memory=self._block.is_cuda)
        memory = block.numpy()
        for name, array in arrays.items():
            if isinstance(array, Tensor):
                self.tensors[name].copy_(array)
            else:
                np.ndarray(array.shape, array.dtype, memory, self._starts[name])[:] = array
        self._block.copy_(block, non_blocking=True)

    def _place(self, name: str, like: Tensor) -> Tensor:
        if name not in self._starts:
            return torch.empty_like(like, device=self._block.device)
        return self._block[self._starts[name] :][: like.nbytes].view(like.dtype).view(like.shape)
