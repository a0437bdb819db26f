"""The default's update in compiled kernels. Further losses of ours, such as a teacher's, stay in torch."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from doomq.errors import RunError
from doomq.experience import Batch
from doomq.learning.config import LearnerConfig
from doomq.learning.losses import WIDEST_GAP
from doomq.learning.minibatch import Sample
from doomq.learning.targets import SIGMA_IN_BINS
from doomq.network.architecture import Architecture
from doomq.network.compiled.library import bound, run, zeros
from doomq.network.compiled.passes import Passes, can_be_compiled
from doomq.network.model import Network

_ONE_CORES_WORK = 300_000_000  # multiplications in a forward pass; with more, torch's threads are faster


def can_be_compiled_with(architecture: Architecture, config: LearnerConfig) -> bool:
    is_q_lambda = config.temporal_difference and config.target == "none" and config.multi_step == 1
    return (
        is_q_lambda
        and not (config.burn_in or config.prioritized or config.precision == "bf16")
        and config.optimizer == "adam"
        and architecture.head == "gaussian"
        and config.batch * config.sequence * architecture.multiplications <= _ONE_CORES_WORK
        and can_be_compiled(architecture)
    )


class _Results(Sample):
    """As much of a `Minibatch` as those losses use. Torch's gradients end at its values and its features."""

    def __init__(self, batch: Batch, network: Network, config: LearnerConfig, passes: Passes) -> None:
        super().__init__({name: torch.as_tensor(array) for name, array in batch._asdict().items()}, network, config)
        self.values, self.features = (
            torch.from_numpy(array[: batch.rewards.size].reshape(*batch.rewards.shape, -1)).requires_grad_()
            for array in (passes.values, passes.features)
        )


class CompiledUpdate:
    """From a batch to the losses' means and the gradients: the network's, tied, and then those of `others`."""

    def __init__(self, network: Network, config: LearnerConfig, batch: Batch, others: Sequence[Tensor]) -> None:
        self._network, self._others = network, others
        named = dict(network.named_parameters())
        sizes = [parameter.numel() for parameter in (*named.values(), *others)]
        self._gradient = zeros(sum(sizes))
        pieces = zip(torch.from_numpy(self._gradient).split(sizes), (*named.values(), *others), strict=True)
        self._gradients = [piece.view_as(parameter) for piece, parameter in pieces]
        gradients = {name: gradient.numpy() for name, gradient in zip(named, self._gradients, strict=False)}
        weights = {name: tensor.numpy() for name, tensor in network.state_dict().items()}  # the same memory
        passes = self._passes = Passes(network.architecture, weights, len(batch.first), len(batch.state), gradients)
        if network.architecture.mirror:
            starts = np.repeat(np.cumsum([0, *sizes[:-1]], dtype=np.int32), sizes)
            twins = network.twins.numpy() + starts[: len(network.twins)]
            passes.backward.append(bound("tie", self._gradient, twins, len(twins)))
        kinds = {"actions": np.int64, "rewards": np.float32, "terminal": bool, "continues": bool, "weights": np.float32}
        self._steps = {name: np.zeros(getattr(batch, name).shape, kind) for name, kind in kinds.items()}
        self.configure(config)
        self._by_values = zeros(batch.rewards.size, passes.values.shape[1])
        self._values_back = bound(
            "action_values_back", passes.head, passes.masses, passes.values, self._by_values, passes.by_outputs
        )

    def configure(self, config: LearnerConfig) -> None:
        self._config, passes = config, self._passes
        numbers = config.discount, config.trace, config.action_gap, WIDEST_GAP, SIGMA_IN_BINS
        self._temporal_difference = bound(
            "temporal_difference", passes.head, passes.outputs, passes.values,
            *(array.ravel() for array in self._steps.values()), *map(float, numbers), passes.by_outputs,
        )  # fmt: skip

    def __call__(self, batch: Batch, further: Sequence[Callable[..., Tensor]]) -> tuple[Tensor, list[Tensor]]:
        passes, shares = self._passes, self._steps["weights"]
        if not ((batch.actions >= 0) & (batch.actions < self._network.architecture.spec.sizes)).all():
            raise RunError("the replay holds an action that this agent does not have")  # the kernels would trust it
        passes.see(batch.frames, batch.inputs, batch.state, batch.first, batch.last_state)
        for name, array in self._steps.items():
            array[:] = getattr(batch, name)
        shares /= np.count_nonzero(shares)
        run(passes.prepare)
        run(passes.forward)
        means, by_values, by_features, *others = self._further(batch, further) if further else ([], None, None)
        passes.by_features[:] = 0 if by_features is None else by_features.flatten(0, 1).numpy()
        if by_values is None:
            passes.by_outputs[:] = 0
        else:
            self._by_values[:] = by_values.flatten(0, 1).numpy()
            self._values_back()
        loss = self._temporal_difference()
        run(passes.backward)
        for gradient, found in zip(reversed(self._gradients), reversed(others), strict=False):
            gradient[...] = 0 if found is None else found
        if limit := self._config.gradient_norm:
            norm = math.sqrt(np.einsum("i,i", self._gradient, self._gradient)) + 1e-6
            if norm > limit:
                self._gradient *= limit / norm
        return torch.tensor([loss, *means]), self._gradients

    def _further(self, batch: Batch, losses: Sequence[Callable[..., Tensor]]) -> tuple:
        """Their means, and their gradients by the values, by the features and by each of their own weights."""
        results = _Results(batch, self._network, self._config, self._passes)
        shares, inputs = torch.from_numpy(self._steps["weights"]), [results.values, results.features, *self._others]
        found = (loss(results, results.features) for loss in losses)
        means = torch.stack([(loss * shares).sum() if loss.dim() else loss for loss in found])
        if not means.requires_grad:
            return means.tolist(), *[None] * len(inputs)
        return means.tolist(), *torch.autograd.grad(means.sum(), inputs, allow_unused=True)
