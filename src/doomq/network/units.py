"""A layer's units, and which of them are twins.

With `mirror`, each unit answers to the mirrored game as its twin does to the real one. Twins start equal and get the
same gradient, so a step on one side teaches the other, and the tie costs nothing in a forward pass.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np


class Units(NamedTuple):
    size: int
    twins: Callable[[], np.ndarray]  # only worked out when asked for, since a plan may be far too large to build


def grid(*sides: int, flipped: Sequence[int] = ()) -> Units:
    """Units in a block, whose twins lie opposite along the `flipped` axes."""
    size = math.prod(sides)
    return Units(size, lambda: np.flip(np.arange(size).reshape(sides), tuple(flipped)).ravel())


def paired(size: int) -> Units:
    return grid(size, flipped=[0])


def swapped(twins: Sequence[int], each: int = 1) -> Units:
    """Blocks of `each` units, which change places as `twins` says."""
    return Units(len(twins) * each, lambda: (np.array(twins, int)[:, None] * each + np.arange(each)).ravel())


def joined(*parts: Units) -> Units:
    starts = np.cumsum([0, *(part.size for part in parts)]).tolist()
    return Units(starts.pop(), lambda: np.concatenate([p.twins() + at for p, at in zip(parts, starts, strict=True)]))


def twin_of_each_number(axes: Sequence[Units]) -> np.ndarray:
    """For a tensor with these axes, flattened."""
    shape = [axis.size for axis in axes]
    return np.arange(math.prod(shape), dtype=np.int32).reshape(shape)[np.ix_(*(a.twins() for a in axes))].ravel()
