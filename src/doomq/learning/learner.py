"""One update: a batch in, a gradient step out."""

import copy
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from doomq.experience import Batch
from doomq.learning import distributions, returns
from doomq.learning.optimizer import Optimizer
from doomq.learning.recall import Recall
from doomq.network import fft
from doomq.network.device import send, uses_bf16
from doomq.network.graph import Graph
from doomq.network.model import Network
from doomq.network.stochastic import StochasticMode


class UpdateResult(NamedTuple):
    loss: Tensor
    errors: Tensor  # [B] of each sequence, for its priority
    targets: Tensor  # [T, B], or [T, B, atoms]
    gradients: list[Tensor]  # of each parameter, tied and clipped


class Learner:
    def __init__(self, network: Network, device: torch.device) -> None:
        self._recipe, self._device = network.recipe, device
        self.network = network.to(device)
        self.target = None if self._recipe.target == "none" else copy.deepcopy(network).requires_grad_(False)
        self.bf16 = uses_bf16(self._recipe.precision, device)
        self.updates = 0
        self._parameters = list(network.parameters())
        self._optimizer = Optimizer(self._recipe.optimizer, network)
        self._graph = Graph(self._lesson, device, tf32=self.bf16)
        # Only a layer that already takes a picture at a time is slow enough to gain from looking each one up.
        slow = fft.suits(self._recipe) and device.type == "cpu"
        self._recall = Recall(self.target) if self.target and slow and self._recipe.target != "soft" else None

    def update(self, batch: Batch, rate: float, seed: int) -> UpdateResult:
        recipe = self._recipe
        if not self.updates:
            for network in filter(None, (self.network, self.target)):
                network.encoder.calibrate(send(batch.frames, self._device).flatten(0, 1))
        lesson = self.lesson(batch, seed)
        self._optimizer.step(lesson.gradients, rate)
        self.updates += 1
        if recipe.target == "soft":
            self.move_target(recipe.target_rate)
        elif recipe.target == "periodic" and self.updates % recipe.target_period == 0:
            self.move_target()
        return lesson._replace(loss=lesson.loss.clone())

    def lesson(self, batch: Batch, seed: int) -> UpdateResult:
        """On a GPU, the next call overwrites it."""
        return self._graph(batch._asdict(), seed)

    def _lesson(self, data: dict[str, Tensor], generator: torch.Generator) -> UpdateResult:
        recipe, chance = self._recipe, StochasticMode(generator, dropout=True, noise=True)
        outputs, following = self._unroll(data, chance)
        with torch.no_grad():
            targets = self._targets(data, following, chance._replace(dropout=False))
        taken = _pick(outputs, data["actions"])
        if recipe.head == "scalar":
            errors = (taken.squeeze(-1) - targets).abs()
            losses = errors.square()
        else:
            losses = -(targets * taken.log_softmax(-1)).sum(-1)
            errors = losses + torch.xlogy(targets, targets).sum(-1) if recipe.prioritized else losses
        counted = data["weights"] > 0
        loss = (losses * data["weights"]).sum() / counted.sum()
        errors = (errors.detach().clamp(min=0) * counted).sum(0) / counted.sum(0)
        return UpdateResult(loss.detach(), errors, targets, self._gradients(loss))

    def _gradients(self, loss: Tensor) -> list[Tensor]:
        gradients = [gradient.contiguous() for gradient in torch.autograd.grad(loss, self._parameters)]
        self.network.tie(gradients)
        if self._recipe.gradient_norm:
            norm = torch.nn.utils.get_total_norm(gradients, foreach=True)
            torch._foreach_mul_(gradients, (self._recipe.gradient_norm / (norm + 1e-6)).clamp(max=1))
        return gradients

    @torch.no_grad()
    def move_target(self, rate: float = 1.0) -> None:
        if self.target:
            torch._foreach_lerp_(list(self.target.parameters()), self._parameters, rate)  # type: ignore[arg-type]
        if self._recall:
            self._recall.forget()

    def set_support(self, low: float, high: float) -> None:
        for network in filter(None, (self.network, self.target)):
            network.support.copy_(torch.linspace(low, high, network.atoms, device=self._device))

    def export(self) -> dict[str, dict[str, np.ndarray]]:
        return {
            "network": self.network.export(),
            "target": self.target.export() if self.target else {},
            "optimizer": self._optimizer.export(),
        }

    def restore(self, parts: Mapping[str, dict[str, np.ndarray]], updates: int) -> None:
        self.network.restore(parts["network"])
        if self.target:
            self.target.restore(parts["target"])
        if self._recall:
            self._recall.forget()
        self._optimizer.restore(parts["optimizer"])
        self.updates = updates

    def _see(self, network: Network, frames: Tensor) -> Tensor:
        with torch.autocast(self._device.type, torch.bfloat16, enabled=self.bf16):
            return network.see(frames)

    def _unroll(self, data: dict[str, Tensor], chance: StochasticMode) -> tuple[Tensor, Tensor | None]:
        """Online outputs for the trained steps and, if the targets need them, for the steps that follow."""
        recipe, network, start = self._recipe, self.network, self._recipe.burn_in
        frames, inputs, first, state = data["frames"], data["inputs"], data["first"], data["state"]
        seen = []
        if start:
            with torch.no_grad():
                seen.append(self._see(network, frames[:start]))
                _, state = network.decide(seen[0], inputs[:start], first[:start], state, chance)
        needs_following = recipe.double_q or self.target is None
        # On a long sequence, a second call for the last frame costs more than that frame's needless backward pass.
        if needs_following and not recipe.dropout and recipe.sequence >= 8:
            outputs, _ = network.decide(
                self._see(network, frames[start:]), inputs[start:], first[start:], state, chance
            )
            return outputs[:-1], outputs[1:].detach()
        seen.append(self._see(network, frames[start:-1]))
        outputs, state = network.decide(seen[-1], inputs[start:-1], first[start:-1], state, chance)
        if not needs_following:
            return outputs, None
        with torch.no_grad():
            seen.append(self._see(network, frames[-1:]))
            if recipe.dropout:  # which has to stay out of the targets
                clean, _ = network.decide(torch.cat(seen), inputs, first, data["state"], chance._replace(dropout=False))
                return outputs, clean[start + 1 :]
            last, _ = network.decide(seen[-1], inputs[-1:], first[-1:], state, chance)
            return outputs, torch.cat([outputs[1:], last])

    def _targets(self, data: dict[str, Tensor], online: Tensor | None, chance: StochasticMode) -> Tensor:
        recipe, network = self._recipe, self.network
        judged = online
        if self.target:
            since = 0 if recipe.memory else 1
            frames = data["frames"][since:]
            seen = self._recall.see(frames) if self._recall else self._see(self.target, frames)
            outputs, _ = self.target.decide(seen, data["inputs"][since:], data["first"][since:], data["state"], chance)
            judged = outputs[-recipe.sequence :]
        assert judged is not None
        following = _pick(judged, network.action_values(judged if online is None else online).argmax(-1))

        rewards, discounts, continues = data["rewards"], recipe.discount * ~data["terminal"], data["continues"]
        if recipe.trace:
            values = returns.lambda_returns(
                rewards, discounts, continues, network.action_values(following), recipe.trace
            )
        else:
            total, discount, last = returns.multi_step(rewards, discounts, continues, recipe.multi_step)
            following = following.gather(0, last[..., None].expand_as(following))
            if recipe.head == "categorical":
                return distributions.project(following.softmax(-1), total, discount, network.support)
            values = total + discount * network.action_values(following)
        return values if recipe.head == "scalar" else distributions.gaussian_histogram(values, network.support)


def _pick(outputs: Tensor, actions: Tensor) -> Tensor:
    """[T, B, actions, atoms] to [T, B, atoms]."""
    return outputs.gather(2, actions[..., None, None].expand(-1, -1, 1, outputs.shape[3])).squeeze(2)
