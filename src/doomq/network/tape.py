"""Tensor operations, recorded once and replayed on the same memory: for a CPU what a CUDA graph is for a GPU.

A replay skips autograd, every view and nearly every allocation, which in a small network are much of the work.
It needs private names of torch's, so `Graph` imports it only under the versions that it has been tested on.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

Step = Callable[[], Any]
_aten = torch.ops.aten
_DIVERGED = object()


class Tape(TorchDispatchMode):
    """It records while it is entered."""

    def __init__(self) -> None:
        super().__init__()
        self.steps: list[Step] = []

    def replay(self) -> bool:
        """False if a number that was read back while recording is now another: the code may go another way."""
        with torch.inference_mode():
            return all(step() is not _DIVERGED for step in self.steps)

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch imports its compiler, which takes seconds

    def __torch_dispatch__(self, operation: Any, types: Any, args: tuple = (), kwargs: Any = None) -> Any:
        result = operation(*args, **kwargs or {})
        reshapes = operation.is_view or torch.Tag.inplace_view in operation.tags
        if not (reshapes or operation in (_aten._unsafe_view.default, _aten.empty.memory_format)):
            # Views of their own, since a later operation may change a tensor's shape in place.
            own = tree_map_only(Tensor, Tensor.detach, (args, kwargs or {}, tree_leaves(result)))
            self.steps.append(_step(operation, *own))
        return result


def _step(operation: Any, args: tuple, kwargs: dict[str, Any], outputs: list[Any]) -> Step:
    again = partial(operation._op, *args, **kwargs)
    if operation._schema.is_mutable:
        return again
    if torch.Tag.data_dependent_output in operation.tags:
        return partial(_expect, again, outputs[0])
    if operation in (_aten._to_copy.default, _aten.clone.default):
        return partial(outputs[0].copy_, args[0])
    if operation is _aten.relu.default:
        return partial(torch.clamp_min, args[0], 0, out=outputs[0])
    if into := _writing_into(operation, outputs):
        return partial(into, *args, **kwargs)
    return partial(_copy_results, again, outputs)


def _writing_into(operation: Any, outputs: list[Any]) -> Callable[..., Any] | None:
    """The operation's `out=` form, if it has one that is more than a copy."""
    inputs = [(argument.name, argument.type) for argument in operation._schema.arguments]
    for name in operation.overloadpacket.overloads():
        form = getattr(operation.overloadpacket, name)
        outs = [argument.name for argument in form._schema.arguments if argument.is_out]
        others = [(argument.name, argument.type) for argument in form._schema.arguments if not argument.is_out]
        if others == inputs and len(outs) == len(outputs) and torch.Tag.generated not in form.tags:
            return partial(form._op, **dict(zip(outs, outputs, strict=True)))
    return None


def _expect(step: Step, number: Any) -> Any:
    return _DIVERGED if step() != number else None


def _copy_results(step: Step, outputs: list[Any]) -> None:
    results = step()
    for output, result in zip(outputs, [results] if isinstance(results, Tensor) else results, strict=True):
        if output is not None:
            output.copy_(result)
