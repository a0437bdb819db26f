"""One update: a batch in, the sum of the losses, a gradient step out."""

import contextlib
import copy
from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn

from doomq.experience import Batch, Weights
from doomq.learning.config import LearnerConfig
from doomq.learning.losses import temporal_difference
from doomq.learning.minibatch import Minibatch
from doomq.learning.navigation import navigation, spotting
from doomq.learning.optimizer import Optimizer
from doomq.learning.plugged import PluggedLoss
from doomq.network.device import seeded, send, uses_bf16
from doomq.network.graph import Graph
from doomq.network.model import Network, export, restore
from doomq.network.stochastic import StochasticMode
from doomq.parts.part import PartError

_WORTH_A_TAPE = 4_000_000  # activations in an update, at most: a tape keeps the memory of every result on the way


class UpdateResult(NamedTuple):
    losses: Tensor  # the mean of each
    errors: Tensor  # [B] of each sequence, for its priority
    gradients: list[Tensor]  # of each parameter, tied and clipped


class Learner:
    def __init__(self, network: Network, config: LearnerConfig, device: torch.device, seed: int = 0) -> None:
        self._config, self._device = config, device
        self.network = network.to(device)
        self.target = None if config.target == "none" else copy.deepcopy(network).requires_grad_(False).eval()
        with seeded(seed):
            self._further = nn.ModuleList(PluggedLoss(part, network.architecture) for part in config.losses).to(device)
        self._losses = [*[temporal_difference] * config.temporal_difference, *self._further]
        self.further_losses = [part.name for part in config.losses][not config.temporal_difference :]  # after the first
        if config.navigator:
            self._losses += [spotting, navigation]
            self.further_losses += ["spotting", "navigation"]
        encoder = network.architecture.encoder
        self._parts = [*([encoder.part] if encoder else []), *(part for part in config.losses if not part.is_ours)]
        self.bf16 = uses_bf16("fp32" if encoder and config.precision == "auto" else config.precision, device)
        self.updates = 0
        named = [*network.named_parameters(), *self._further.named_parameters("losses")]
        parameters = {name: parameter for name, parameter in named if parameter.requires_grad}
        self._parameters, self._tied = list(parameters.values()), len(list(network.parameters()))
        self._optimizer = Optimizer(config.optimizer, parameters)
        self._graph: Graph[UpdateResult] | None = None

    def add_loss(self, name: str, loss: nn.Module) -> None:
        """One without weights of its own, before this learner's first update."""
        self._losses.append(loss.to(self._device))
        self.further_losses.append(name)

    def update(self, batch: Batch, rate: float, seed: int) -> UpdateResult:
        config = self._config
        if not self.updates:
            for network in filter(None, (self.network, self.target)):
                for own in filter(None, (network, network.navigator)):
                    own.encoder.calibrate(send(batch.frames, self._device).flatten(0, 1))
            self._target_changed()
        result = self.differentiate(batch, seed)
        self._optimizer.step(result.gradients, rate)
        self.updates += 1
        if config.target == "soft":
            self.move_target(config.target_rate)
        elif config.target == "periodic" and self.updates % config.target_period == 0:
            self.move_target()
        return result

    def differentiate(self, batch: Batch, seed: int) -> UpdateResult:
        """The next call may overwrite its errors and gradients."""
        self._graph = self._graph or self._graph_for(batch)
        # A user's layers draw from torch's global generator.
        with seeded(seed // 2) if self._parts else contextlib.nullcontext():
            result = self._graph(batch._asdict(), seed)
        return result._replace(losses=result.losses.clone())

    @torch.no_grad()
    def move_target(self, rate: float = 1.0) -> None:
        if self.target:
            torch._foreach_lerp_(list(self.target.parameters()), list(self.network.parameters()), rate)
            for own, online in zip(self.target.encoder.buffers(), self.network.encoder.buffers(), strict=True):
                own.copy_(online)  # such as a BatchNorm's statistics
            self._target_changed()

    def set_support(self, low: float, high: float) -> None:
        for network in filter(None, (self.network, self.target)):
            network.support.copy_(torch.linspace(low, high, len(network.support), device=self._device))

    def export(self) -> dict[str, Weights]:
        return {
            "network": export(self.network),
            "target": export(self.target) if self.target else {},
            "losses": export(self._further),
            "optimizer": self._optimizer.export(),
        }

    def restore(self, parts: Mapping[str, Weights], updates: int) -> None:
        restore(self.network, parts["network"])
        if self.target:
            restore(self.target, parts["target"])
            self._target_changed()
        restore(self._further, parts.get("losses", {}))
        self._optimizer.restore(parts["optimizer"])
        self.updates = updates

    def _graph_for(self, batch: Batch) -> Graph[UpdateResult]:
        activations = batch.first.size * self.network.architecture.activations
        worth_it = self._device.type == "cuda" or activations <= _WORTH_A_TAPE
        recorded = worth_it and self.network.can_be_recorded and not self._parts
        return Graph(self._differentiate, self._device, tf32=self.bf16, recorded=recorded)

    def _target_changed(self) -> None:
        if self.target and self._config.target != "soft":
            self.target.encoder.hold_still()

    def _differentiate(self, data: dict[str, Tensor], generator: torch.Generator) -> UpdateResult:
        mode = StochasticMode(generator, dropout=True, noise=True)
        batch = Minibatch(data, self.network, self.target, self._config, mode, self.bf16)
        counted = batch.weights > 0
        losses = [loss(batch, batch.features) for loss in self._losses]
        means = torch.stack([(loss * batch.weights).sum() / counted.sum() if loss.dim() else loss for loss in losses])
        errors = (batch.errors.detach().clamp(min=0) * counted).sum(0) / counted.sum(0)
        return UpdateResult(means.detach(), errors, self._gradients(means.sum()))

    def _gradients(self, loss: Tensor) -> list[Tensor]:
        try:
            found = torch.autograd.grad(loss, self._parameters, materialize_grads=True)
        except Exception as error:
            if not self._parts:
                raise
            raise self._blamed(f"failed in the backward pass: {error}") from error
        gradients = [gradient.contiguous() for gradient in found]
        if self._parts and loss.isfinite() and not all(gradient.isfinite().all() for gradient in gradients):
            raise self._blamed("gave a gradient that is NaN or infinite")
        self.network.tie(gradients[: self._tied])
        if self._config.gradient_norm:
            norm = torch.nn.utils.get_total_norm(gradients, foreach=True)
            torch._foreach_mul_(gradients, (self._config.gradient_norm / (norm + 1e-6)).clamp(max=1))
        return gradients

    def _blamed(self, what: str) -> PartError:
        return PartError(f"{' or '.join(part.describe() for part in self._parts)} {what}")
