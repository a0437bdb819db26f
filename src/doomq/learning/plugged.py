"""The losses, transforms and `after_update`s that a recipe names, with what they give checked."""

import copy
import logging
from typing import Any

import torch
from torch import Tensor, nn

from doomq.experience import Weights, within
from doomq.learning.config import LearnerConfig
from doomq.learning.minibatch import CHANGEABLE, Minibatch, Sample
from doomq.learning.state import pack, unpack
from doomq.network.architecture import Architecture
from doomq.network.model import Network
from doomq.network.plugged import Plugged
from doomq.plugins.part import Part

log = logging.getLogger("doomq")


class LearningPart(nn.Module):
    def __init__(self, part: Part, architecture: Architecture) -> None:
        super().__init__()
        self.part = part
        self.gives_loss: bool | None = None  # a transform's first call shows it
        choices, (rows, columns, _), patch = sum(architecture.spec.sizes), architecture.frame_shape, architecture.patch
        if part.role == "loss":
            made = part.make(architecture.features, choices)
        else:
            made = part.make((architecture.picture_shape[0], rows * patch, columns * patch), choices, least=0)
        setattr(self, part.role, copy.deepcopy(made))  # its weights are stored under that name
        if any(map(nn.parameter.is_lazy, self.parameters())):
            raise part.problem("has lazy layers; size them from what its constructor gets")
        if hasattr(made, "state_dict") != hasattr(made, "load_state_dict"):
            raise part.problem("needs both state_dict and load_state_dict, to be resumed")
        if getattr(made, "labels", None) and not part.labels:
            raise part.problem("sets its labels in its constructor; they have to be an attribute of the class")

    @property
    def made(self) -> Any:
        return getattr(self, self.part.role)

    def loss_of(self, batch: Minibatch, features: Tensor) -> Tensor:
        if self.part.is_ours:
            return self.made(batch, features)
        return self._checked(self.part.call(self.made, batch, features), batch)

    def transform_on(self, sample: Sample) -> Tensor | None:
        """It changes the sample, and may give a loss that trains its own weights."""
        known, result = set(vars(sample)), self.part.call(self.made, sample)
        for name in vars(sample).keys() - known - {"pictures"}:
            raise self.part.problem(f"set batch.{name}, and may change only {', '.join(CHANGEABLE)}")
        for name, (shape, kind) in sample.layout().items():
            if name in vars(sample):
                value = getattr(sample, name)
                if not (isinstance(value, Tensor) and (value.shape, value.dtype) == (shape, kind)):
                    raise self.part.problem(
                        f"has to leave batch.{name} a tensor of {kind} with the shape {list(shape)}"
                    )
                if not value.isfinite().all():
                    raise self.part.problem(f"left NaN or infinity in batch.{name}")
        sample.rewards, sample.weights = sample.rewards.detach(), sample.weights.detach()
        gives_loss = result is not None and result is not sample
        if self.gives_loss not in (None, gives_loss):
            raise self.part.problem("has to give a loss at every call, or at none")
        self.gives_loss = gives_loss
        return self._checked(result, sample) if gives_loss else None

    def export(self) -> Weights:
        return pack(self.part, self.part.call(self.made.state_dict)) if hasattr(self.made, "state_dict") else {}

    def restore(self, arrays: Weights, device: torch.device) -> None:
        if hasattr(self.made, "state_dict"):
            self.part.call(self.made.load_state_dict, unpack(arrays, device))

    def _checked(self, loss: Any, batch: Sample) -> Tensor:
        if not isinstance(loss, Tensor) or loss.shape not in ((), (1,), batch.weights.shape):
            gave = f"the shape {list(loss.shape)}" if isinstance(loss, Tensor) else f"a {type(loss).__name__}"
            raise self.part.problem(
                f"gave {gave}, and a loss must be a tensor of one number or of {list(batch.weights.shape)}"
            )
        if not loss.isfinite().all():
            raise self.part.problem("gave a loss that is NaN or infinite")
        return loss if loss.dim() == 2 else loss.sum()


class LearningParts(nn.Module):
    def __init__(self, config: LearnerConfig, architecture: Architecture) -> None:
        super().__init__()
        self._config, self._checked = config, False
        self._all = [LearningPart(p, architecture) for p in (*config.losses, *config.transforms, *config.after_update)]
        for number, own in enumerate(self._all):
            self.add_module(str(number), own)
        self.losses, self.transforms = ([own for own in self._all if own.part.role == r] for r in ("loss", "transform"))

    def hooks(self, network: Network) -> list[tuple[Part, Any]]:
        """What is to be called after each update, the network's own parts first."""
        made = [(own.part, own.module) for own in network.children() if isinstance(own, Plugged)]
        made += [(own.part, own.made) for own in self._all]
        return [
            (part, getattr(own, "after_update", own))
            for part, own in made
            if hasattr(own, "after_update") or part.role == "after_update"
        ]

    def check_what_learns(self, losses: list[Tensor], network: Network, trained: list[nn.Parameter]) -> None:
        """Once, from the losses of an update."""
        if self._checked:
            return
        self._checked, head = True, network.head or network.advantage
        assert head
        if not (self._config.temporal_difference or _reaches(losses[: len(self.losses)], [*head.parameters()])):
            log.warning(
                "temporal_difference is false and no loss depends on batch.values or batch.outputs, "
                "so the reward will not change what the agent does"
            )
        for own in self._all:
            if _reaches(losses, [*{*own.parameters()} - {*trained}]):
                raise own.part.problem("made weights after its constructor, where the optimizer cannot know of them")

    def export(self) -> Weights:
        return {prefix + name: array for prefix, own in self._by_prefix() for name, array in own.export().items()}

    def restore(self, arrays: Weights, device: torch.device) -> None:
        for prefix, own in self._by_prefix():
            own.restore(within(arrays, prefix), device)

    def _by_prefix(self) -> list[tuple[str, LearningPart]]:
        return [(f"{number}.{own.part.role}.", own) for number, own in enumerate(self._all)]


def _reaches(losses: list[Tensor], parameters: list[nn.Parameter]) -> bool:
    total, parameters = torch.stack([loss.sum() for loss in losses]).sum(), [p for p in parameters if p.requires_grad]
    if not (parameters and total.requires_grad):
        return False
    gradients = torch.autograd.grad(total, parameters, allow_unused=True, retain_graph=True)
    return any(gradient is not None for gradient in gradients)
