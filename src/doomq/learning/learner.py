"""One update: a batch in, the sum of the losses, a gradient step out."""

import contextlib
import copy
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor, nn

from doomq.experience import Batch, Weights
from doomq.learning.compiled import CompiledUpdate, can_be_compiled_with
from doomq.learning.config import LearnerConfig
from doomq.learning.losses import td_errors, temporal_difference
from doomq.learning.minibatch import Minibatch, Sample
from doomq.learning.navigation import navigation, spotting
from doomq.learning.optimizer import CompiledAdam, Optimizer, PluggedOptimizer
from doomq.learning.plugged import LearningParts
from doomq.learning.support import ReturnRange
from doomq.network.architecture import StochasticMode
from doomq.network.device import seeded, send, uses_bf16
from doomq.network.graph import Graph
from doomq.network.model import Network, export, restore
from doomq.plugins.part import Part, PartError

_WORTH_A_TAPE = 4_000_000  # activations in an update, at most: a tape keeps the memory of every result on the way
_RECENTRING = 32  # updates apart


class UpdateResult(NamedTuple):
    losses: Tensor  # the mean of each
    errors: Tensor  # [B] of each sequence, for its priority; zeros without priorities
    gradients: list[Tensor]  # of each parameter, tied and clipped


class Learner:
    def __init__(self, network: Network, config: LearnerConfig, device: torch.device, seed: int = 0) -> None:
        self._config, self._device = config, device
        self.network = network.to(device)
        self.target = None if config.target == "none" else copy.deepcopy(network).requires_grad_(False).eval()
        self.updates, architecture = 0, network.architecture
        with seeded(seed):
            self._further = LearningParts(config, architecture).to(device)
        self._unrestored: Mapping[str, Weights] = {}
        self._losses: dict[str, Callable[[Minibatch, Tensor], Tensor]] = {
            **({"": temporal_difference} if config.temporal_difference else {}),
            **{own.part.name: own.loss_of for own in self._further.losses},
            **({"spotting": spotting, "navigation": navigation} if config.navigator else {}),
        }
        named = [*network.named_parameters(), *self._further.named_parameters("losses")]
        parameters = {name: parameter for name, parameter in named if parameter.requires_grad}
        self._parameters, self._tied = list(parameters.values()), len(list(network.parameters()))
        self._decaying = [own for name, own in parameters.items() if len(architecture.shapes.get(name, ())) > 1]

        # A user's code that runs on the way to the gradient, and that which runs after it.
        parts = (*(own.part for own in architecture.plugged), *config.losses, *config.transforms)
        self._parts, self._hooks = [part for part in parts if not part.is_ours], self._further.hooks(network)
        self._is_all_ours = not (self._parts or self._hooks or isinstance(config.optimizer, Part))

        self._compiles = device.type == "cpu" and self._is_all_ours and can_be_compiled_with(architecture, config)
        self._compiled: CompiledUpdate | None = None
        in_fp32 = self._compiles or (not architecture.bears_rounding and config.precision == "auto")
        self.bf16 = uses_bf16("fp32" if in_fp32 else config.precision, device)
        activations = config.batch * (config.burn_in + config.sequence + 1) * architecture.activations
        recorded = (device.type == "cuda" or activations <= _WORTH_A_TAPE) and network.can_be_recorded
        self._graph = Graph(self._differentiate, device, tf32=self.bf16, recorded=recorded and not self._parts)

        self._optimizer: Optimizer | PluggedOptimizer
        if isinstance(config.optimizer, Part):
            self._optimizer = PluggedOptimizer(config.optimizer, parameters, config.learning_rate)
            self._hooks += self._optimizer.hooks
        else:
            self._optimizer = CompiledAdam(parameters) if self._compiles else Optimizer(config.optimizer, parameters)

    @property
    def further_losses(self) -> list[str]:
        """The names of an update's losses after the first."""
        return [*self._losses, *(own.part.name for own in self._further.transforms if own.gives_loss)][1:]

    def add_loss(self, name: str, loss: nn.Module) -> None:
        """One without weights of its own, before this learner's first update."""
        self._losses[name + "'" * (name in self._losses)] = loss.to(self._device)

    def update(self, batch: Batch, rate: float, seed: int) -> UpdateResult:
        config = self._config
        if stored := self._unrestored:
            # A part makes some of its state at its first call, such as a copy of the encoder: give it one to discard.
            updates, self._unrestored = self.updates, {}
            self.update(batch, rate, seed)
            self._further.restore(stored["losses"], self._device)
            self.restore(stored, updates)
            self._unrestored = {}
        if not self.updates:
            for network in filter(None, (self.network, self.target)):
                for own in filter(None, (network, network.navigator)):
                    own.encoder.calibrate(send(batch.frames, self._device).flatten(0, 1))
            self._target_changed()
        elif self.updates % _RECENTRING == 0:
            self._recentre(batch)
        result = self.differentiate(batch, seed)
        if config.weight_decay and (decaying := [own.data for own in self._decaying if own.requires_grad]):
            torch._foreach_mul_(decaying, 1 - rate * config.weight_decay)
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
        if self._compiles:
            others = self._parameters[self._tied :]
            self._compiled = self._compiled or CompiledUpdate(self.network, self._config, batch, others)
            losses, gradients = self._compiled(batch, [*self._losses.values()][1:])
            return UpdateResult(losses, torch.zeros(len(batch.state)), gradients)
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

    def anneal(self, discount: float, weight_decay: float) -> None:
        before, self._config = self._config, replace(self._config, discount=discount, weight_decay=weight_decay)
        if discount != before.discount:
            self._graph.forget()
            if self._compiled:
                self._compiled.configure(self._config)

    def set_support(self, low: float, high: float) -> None:
        if self.network.architecture.atoms == 1:  # a scalar head has no use for one
            return
        if self._further.transforms and self.updates:  # it keeps the room that their rewards have needed
            low, high = min(low, self.network.support[0].item()), max(high, self.network.support[-1].item())
        support = torch.linspace(low, high, len(self.network.support), device=self._device)
        learning = [name for name, own in self.network.named_parameters() if own.requires_grad and self.updates]
        for network in filter(None, (self.network, self.target)):
            network.move_support(support, learning)

    def export(self) -> dict[str, Weights]:
        return {
            "network": export(self.network),
            "target": export(self.target) if self.target else {},
            "losses": self._unrestored.get("losses") or self._further.export(),
            "optimizer": self._optimizer.export(),
        }

    def restore(self, parts: Mapping[str, Weights], updates: int) -> None:
        restore(self.network, parts["network"])
        if self.target:
            restore(self.target, parts["target"])
            self._target_changed()
        if self._further.export().keys() == parts.get("losses", {}).keys():
            self._further.restore(parts.get("losses", {}), self._device)
        else:
            self._unrestored = {"losses": {}, **parts}
        self._optimizer.restore(parts["optimizer"])
        self.updates = updates

    def _recentre(self, batch: Batch) -> None:
        if not (self.network.dense and self.network.dense.bias.requires_grad):
            return
        drift = self.network.encoder.drift(send(batch.frames, self._device).flatten(0, 1))
        if drift is not None:
            for network in filter(None, (self.network, self.target)):
                network.recentre(drift)
            self._target_changed()

    def _target_changed(self) -> None:
        if self.target and self._config.target != "soft":
            self.target.encoder.hold_still()

    def _differentiate(self, data: dict[str, Tensor], generator: torch.Generator) -> UpdateResult:
        mode = StochasticMode(generator, dropout=True, noise=True)
        of_transforms: list[Tensor] = []
        if transforms := self._further.transforms:
            sample = Sample({name: tensor.clone() for name, tensor in data.items()}, self.network, self._config)
            of_transforms = [loss for own in transforms if (loss := own.transform_on(sample)) is not None]
            if not torch.equal(sample.rewards, data["rewards"]):
                self._make_room_for(sample)
            data = sample.changed()
        batch = Minibatch(data, self.network, self.target, self._config, mode, self.bf16)
        counted = batch.weights > 0
        losses = [*(loss(batch, batch.features) for loss in self._losses.values()), *of_transforms]
        means = torch.stack([(loss * batch.weights).sum() / counted.sum() if loss.dim() else loss for loss in losses])
        errors = torch.zeros_like(batch.weights[0])
        if self._config.prioritized:
            errors = (td_errors(batch, losses[0]) * counted).sum(0) / counted.sum(0)
        if self._parts:
            self._further.check_what_learns(losses, self.network, self._parameters)
        return UpdateResult(means.detach(), errors, self._gradients(means.sum()))

    def _make_room_for(self, sample: Sample) -> None:
        """An automatic support follows the rewards that were played, and would clip those of a transform."""
        seen, (low, high) = ReturnRange(), self.network.support[[0, -1]].tolist()
        rewards, terminal, weights = (own.cpu().numpy() for own in (sample.rewards, sample.terminal, sample.weights))
        seen.observe(rewards, terminal, weights > 0, sample.discount)
        if self.network.architecture.support == "auto" and (seen.low < low or seen.high > high):
            self.set_support(min(low, seen.support()[0]), max(high, seen.support()[1]))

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
