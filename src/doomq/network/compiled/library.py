"""Loading kernels.c as it was compiled, and calling it on NumPy's arrays."""

import ctypes
import functools
import hashlib
import logging
import math
import platform
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import cv2
import numpy as np

LANES = 16  # as in kernels.c
_AVX2, _FMA, _AVX512, _VNNI = 11, 12, 13, 23  # OpenCV's numbers for them
Step = Callable[[], Any]


@functools.cache
def library() -> ctypes.CDLL | None:
    """None where torch and NumPy have to do the work. Its name holds its source's digest, so it cannot be stale."""
    if platform.machine() == "x86_64" and not all(map(cv2.checkHardwareSupport, (_AVX2, _FMA))):
        return None
    source = Path(__file__).with_name("kernels.c")
    path = source.with_name(f"kernels-{hashlib.sha256(source.read_bytes()).hexdigest()[:12]}.so")
    if not path.exists():
        logging.getLogger("doomq").debug("%s is missing; installing doomq with pip builds it", path)
        return None
    kernels = ctypes.CDLL(str(path))
    kernels.temporal_difference.restype = ctypes.c_float
    for name, feature in ("has_avx512", _AVX512), ("has_vnni", _VNNI):
        ctypes.c_int.in_dll(kernels, name).value = cv2.checkHardwareSupport(feature)
    return kernels


class _Matrix(ctypes.Structure):
    _fields_ = [("data", ctypes.c_void_p), *((name, ctypes.c_long) for name in ("rows", "columns", "down", "across"))]


class Head(ctypes.Structure):
    _fields_ = [
        ("groups", ctypes.c_long), ("sizes", ctypes.c_void_p), ("atoms", ctypes.c_long), ("support", ctypes.c_void_p),
    ]  # fmt: skip


class Fixed(ctypes.Structure):
    _fields_ = [
        *((name, ctypes.c_void_p) for name in ("y", "x", "kernel", "starts", "ends", "scale", "bias")),
        *((name, ctypes.c_long) for name in ("count", "side", "run", "pitch", "strips", "apart", "top")),
    ]

    def __init__(self, *fields: np.ndarray | int) -> None:
        self._arrays = [np.ascontiguousarray(own) for own in fields if isinstance(own, np.ndarray)]
        super().__init__(*(own.ctypes.data for own in self._arrays), *fields[len(self._arrays) :])


def bound(kernel: str, *arguments: Any) -> Step:
    """The call, ready to be made again and again. An array of two axes is a Matrix, and one of one axis a pointer."""
    step = functools.partial(getattr(library(), kernel), *map(_argument, arguments))
    vars(step)["arguments"] = arguments  # whose memory has to last as long
    return step


def run(steps: Iterable[Step]) -> None:
    for step in steps:
        step()


def zeros(*shape: int) -> np.ndarray:
    """They begin on a line of the cache."""
    room = np.zeros(math.prod(shape) + LANES, np.float32)
    return room[-room.ctypes.data // 4 % LANES :][: math.prod(shape)].reshape(shape)


def matrix(rows: int, columns: int) -> np.ndarray:
    """Its rows are an odd number of the cache's lines apart, so that a column spreads over the whole cache."""
    return zeros(rows, (math.ceil(columns / LANES) | 1) * LANES)[:, :columns]


def packed(factor: np.ndarray) -> tuple[np.ndarray, Step]:
    """Room for a product's right factor, and the step that fills it."""
    room = zeros(len(factor) * math.ceil(factor.shape[1] / LANES) * LANES)
    return room, bound("pack", room, factor)


def _argument(value: Any) -> Any:
    if not isinstance(value, np.ndarray):
        kinds = {int: ctypes.c_long, float: ctypes.c_float, Head: ctypes.pointer, Fixed: ctypes.pointer}
        return value if value is None else kinds[type(value)](value)  # type: ignore[operator]
    if value.ndim == 1:
        assert value.flags.c_contiguous
        return ctypes.c_void_p(value.ctypes.data)
    assert value.ndim == 2 and value.dtype == np.float32
    return ctypes.pointer(_Matrix(value.ctypes.data, *value.shape, *(stride // 4 for stride in value.strides)))
