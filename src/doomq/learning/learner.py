"""One update: a batch in, the sum of the losses, a gradient step out."""

import contextlib
import copy
import logging
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from doomq.experience import Batch, Weights, within
from doomq.learning.config import LearnerConfig
from doomq.learning.losses import td_errors, temporal_difference
from doomq.learning.minibatch import Minibatch, Sample
from doomq.learning.navigation import navigation, spotting
from doomq.learning.optimizer import Optimizer, PluggedOptimizer
from doomq.learning.plugged import LearningPart
from doomq.network.device import seeded, send, uses_bf16
from doomq.network.graph import Graph
from doomq.network.model import Network, export, restore
from doomq.network.plugged import Plugged
from doomq.network.stochastic import StochasticMode
from doomq.parts.part import Part, PartError

log = logging.getLogger("doomq")
_WORTH_A_TAPE = 4_000_000  # activations in an update, at most: a tape keeps the memory of every result on the way


class UpdateResult(NamedTuple):
    losses: Tensor  # the mean of each
    errors: Tensor  # [B] of each sequence, for its priority; zeros without priorities
    gradients: list[Tensor]  # of each parameter, tied and clipped


class Learner:
    def __init__(self, network: Network, config: LearnerConfig, device: torch.device, seed: int = 0) -> None:
        self._config, self._device = config, device
        self.network = network.to(device)
        self.target = None if config.target == "none" else copy.deepcopy(network).requires_grad_(False).eval()
        architecture, parts = network.architecture, (*config.losses, *config.transforms, *config.after_update)
        with seeded(seed):
            self._further = [LearningPart(part, architecture).to(device) for part in parts]
        self._losses: dict[str, Callable[[Minibatch, Tensor], Tensor]] = {}
        self._losses |= {"": temporal_difference} if config.temporal_difference else {}
        self._losses |= {own.part.name: own.loss_of for own in self._in_role("loss")}
        self._losses |= {"spotting": spotting, "navigation": navigation} if config.navigator else {}
        named = [*network.named_parameters(), *nn.ModuleList(self._further).named_parameters("losses")]
        parameters = {name: parameter for name, parameter in named if parameter.requires_grad}
        self._parameters, self._tied = list(parameters.values()), len(list(network.parameters()))
        # Those of a user's that run inside an update, and what is to be called after one.
        self._parts = [own.part for own in architecture.plugged] + [
            part for part in (*config.losses, *config.transforms) if not part.is_ours
        ]
        made = [(own.part, own.module) for own in network.children() if isinstance(own, Plugged)]
        made += [(own.part, own.made) for own in self._further]
        if isinstance(config.optimizer, Part):
            self._optimizer: Any = PluggedOptimizer(config.optimizer, parameters, config.learning_rate)
            made.append((config.optimizer, self._optimizer.optimizer))
        else:
            self._optimizer = Optimizer(config.optimizer, parameters)
        self._hooks = [
            (part, getattr(own, "after_update", own))
            for part, own in made
            if hasattr(own, "after_update") or part.role == "after_update"
        ]
        self._is_all_ours = not (self._parts or self._hooks or isinstance(config.optimizer, Part))
        self.bf16 = uses_bf16(
            "fp32" if architecture.encoder and config.precision == "auto" else config.precision, device
        )
        self.updates = 0
        self._graph: Graph[UpdateResult] | None = None
        self._unrestored: Mapping[str, Weights] = {}
        self._checked = False

    @property
    def further_losses(self) -> list[str]:
        """The names of an update's losses after the first."""
        return [*self._losses, *(own.part.name for own in self._in_role("transform") if own.gives_loss)][1:]

    def add_loss(self, name: str, loss: nn.Module) -> None:
        """One without weights of its own, before this learner's first update."""
        self._losses[name + "'" * (name in self._losses)] = loss.to(self._device)

    def update(self, batch: Batch, rate: float, seed: int) -> UpdateResult:
        config = self._config
        if stored := self._unrestored:
            # A part makes some of its state at its first call, such as a copy of the encoder: give it one to discard.
            updates, self._unrestored = self.updates, {}
            self.update(batch, rate, seed)
            self._restore(stored, updates, parts=True)
        if not self.updates:
            for network in filter(None, (self.network, self.target)):
                for own in filter(None, (network, network.navigator)):
                    own.encoder.calibrate(send(batch.frames, self._device).flatten(0, 1))
            self._target_changed()
        result = self.differentiate(batch, seed)
        if self._is_all_ours:
            self._optimizer.step(result.gradients, rate)
        else:
            with seeded(seed // 3), torch.no_grad():
                self._optimizer.step(result.gradients, rate)
                for part, hook in self._hooks:
                    part.call(hook, self.network)
            self.network.match_twins()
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
            for own, online in zip(_part_buffers(self.target), _part_buffers(self.network), strict=True):
                own.copy_(online)  # such as a BatchNorm's statistics
            self._target_changed()

    def set_support(self, low: float, high: float) -> None:
        for network in filter(None, (self.network, self.target)):
            network.support.copy_(torch.linspace(low, high, len(network.support), device=self._device))

    def export(self) -> dict[str, Weights]:
        return {
            "network": export(self.network),
            "target": export(self.target) if self.target else {},
            "losses": self._unrestored.get("losses")
            or {
                f"{n}.{own.part.role}.{name}": array
                for n, own in enumerate(self._further)
                for name, array in own.export().items()
            },
            "optimizer": self._optimizer.export(),
        }

    def restore(self, parts: Mapping[str, Weights], updates: int) -> None:
        fit = all(own.export().keys() == state.keys() for own, state in self._states(parts))
        self._restore(parts, updates, parts=fit)
        self._unrestored = {} if fit else parts

    def _restore(self, stored: Mapping[str, Weights], updates: int, parts: bool) -> None:
        restore(self.network, stored["network"])
        if self.target:
            restore(self.target, stored["target"])
            self._target_changed()
        for own, state in self._states(stored) if parts else ():
            own.restore(state, self._device)
        self._optimizer.restore(stored["optimizer"])
        self.updates = updates

    def _states(self, stored: Mapping[str, Weights]) -> list[tuple[LearningPart, Weights]]:
        return [(own, within(stored.get("losses", {}), f"{n}.{own.part.role}.")) for n, own in enumerate(self._further)]

    def _in_role(self, role: str) -> list[LearningPart]:
        return [own for own in self._further if own.part.role == role]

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
        of_transforms: list[Tensor] = []
        if transforms := self._in_role("transform"):
            sample = Sample({name: tensor.clone() for name, tensor in data.items()}, self.network, self._config)
            of_transforms = [loss for own in transforms if (loss := own.transform_on(sample)) is not None]
            data = sample.changed()
        batch = Minibatch(data, self.network, self.target, self._config, mode, self.bf16)
        counted = batch.weights > 0
        losses = [*(loss(batch, batch.features) for loss in self._losses.values()), *of_transforms]
        means = torch.stack([(loss * batch.weights).sum() / counted.sum() if loss.dim() else loss for loss in losses])
        errors = torch.zeros_like(batch.weights[0])
        if self._config.prioritized:
            errors = (td_errors(batch, losses[0]) * counted).sum(0) / counted.sum(0)
        if self._parts and not self._checked:
            self._check_what_learns(losses)
        return UpdateResult(means.detach(), errors, self._gradients(means.sum()))

    def _check_what_learns(self, losses: list[Tensor]) -> None:
        self._checked, head = True, self.network.head or self.network.advantage
        assert head
        if not (self._config.temporal_difference or _reaches(losses[: len(self._config.losses)], [*head.parameters()])):
            log.warning(
                "temporal_difference is false and no loss depends on batch.values or batch.outputs, "
                "so the reward will not change what the agent does"
            )
        known = set(self._parameters)
        for own in self._further:
            if _reaches(losses, [parameter for parameter in own.parameters() if parameter not in known]):
                raise own.part.problem("made weights after its constructor, where the optimizer cannot know of them")

    def _gradients(self, loss: Tensor) -> list[Tensor]:
        try:
            # As in torch, a user's optimizer gets no gradient for a weight that no loss used.
            zeros = isinstance(self._optimizer, Optimizer) or self.network.architecture.mirror
            found = torch.autograd.grad(loss, self._parameters, allow_unused=True, materialize_grads=zeros)
        except Exception as error:
            if not self._parts:
                raise
            raise self._blamed(f"failed in the backward pass: {error}") from error
        found = tuple(gradient if gradient is None else gradient.contiguous() for gradient in found)
        gradients = [gradient for gradient in found if gradient is not None]
        if self._parts and loss.isfinite() and not all(gradient.isfinite().all() for gradient in gradients):
            raise self._blamed("gave a gradient that is NaN or infinite")
        self.network.tie(gradients[: self._tied])
        if self._config.gradient_norm:
            norm = torch.nn.utils.get_total_norm(gradients, foreach=True)
            torch._foreach_mul_(gradients, (self._config.gradient_norm / (norm + 1e-6)).clamp(max=1))
        return list(found)

    def _blamed(self, what: str) -> PartError:
        return PartError(f"{' or '.join(part.describe() for part in self._parts)} {what}")


def _part_buffers(network: Network) -> list[Tensor]:
    return [buffer for own in filter(None, (network.encoder, network.core, network.head)) for buffer in own.buffers()]


def _reaches(losses: list[Tensor], parameters: list[nn.Parameter]) -> bool:
    total, parameters = torch.stack([loss.sum() for loss in losses]).sum(), [p for p in parameters if p.requires_grad]
    if not (parameters and total.requires_grad):
        return False
    return any(
        found is not None for found in torch.autograd.grad(total, parameters, allow_unused=True, retain_graph=True)
    )
