"""A user's `state_dict` as arrays, for a checkpoint. A pickle would not be data."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from doomq.experience import Weights
from doomq.plugins.part import Part

_REST = "(rest)"  # JSON, which names the other arrays that begin so
_SEQUENCES = {kind.__name__: kind for kind in (list, tuple)}


def pack(part: Part, state: Any) -> Weights:
    """Tensors at the top keep their names."""
    if not isinstance(state, Mapping):
        raise part.problem(f"gave a {type(state).__name__} as its state_dict, and must give a dict")
    arrays: Weights = {}

    def described(value: Any) -> Any:
        if value is None or type(value) in (bool, int, float, str):
            return value
        if isinstance(value, Mapping):
            return ["dict", [[described(key), described(inner)] for key, inner in value.items()]]
        if isinstance(value, list | tuple):
            return ["list" if isinstance(value, list) else "tuple", list(map(described, value))]
        name = f"{_REST}{len(arrays)}"
        if isinstance(value, Tensor):
            arrays[name] = _array(value)
            return ["tensor", [name, str(value.dtype).removeprefix("torch."), value.is_cpu]]
        if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
            arrays[name] = np.array(value, order="C")
            return ["array" if isinstance(value, np.ndarray) else "number", name]
        raise part.problem(
            f"has a {type(value).__name__} in its state_dict, which may hold only tensors and plain values"
        )

    named = {
        name: _array(value)
        for name, value in state.items()
        if isinstance(name, str) and isinstance(value, Tensor) and value.dtype != torch.bfloat16
    }
    if rest := {name: value for name, value in state.items() if name not in named}:
        arrays[_REST] = np.frombuffer(json.dumps(described(rest)).encode(), np.uint8)
    return named | arrays


def unpack(arrays: Weights, device: torch.device) -> dict[Any, Any]:
    def made(description: Any) -> Any:
        if not isinstance(description, list):
            return description
        kind, content = description
        if kind == "dict":
            return {made(key): made(value) for key, value in content}
        if kind == "tensor":
            name, dtype, is_cpu = content
            return torch.tensor(arrays[name]).to("cpu" if is_cpu else device, getattr(torch, dtype))
        if kind in _SEQUENCES:
            return _SEQUENCES[kind](map(made, content))
        return arrays[content].copy() if kind == "array" else arrays[content][()]

    named = {name: torch.tensor(array, device=device) for name, array in arrays.items() if not name.startswith(_REST)}
    return named | (made(json.loads(arrays[_REST].tobytes())) if _REST in arrays else {})


def _array(tensor: Tensor) -> np.ndarray:
    kind = torch.float32 if tensor.dtype == torch.bfloat16 else tensor.dtype
    return tensor.detach().to("cpu", kind, copy=True).contiguous().numpy()
