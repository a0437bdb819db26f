"""A user's loss, with what it gives checked."""

import copy

from torch import Tensor, nn

from doomq.learning.minibatch import Minibatch
from doomq.network.architecture import Architecture
from doomq.parts.part import Part


class PluggedLoss(nn.Module):
    def __init__(self, part: Part, architecture: Architecture) -> None:
        super().__init__()
        self._part = part
        self.loss = copy.deepcopy(part.make(architecture.features, sum(architecture.spec.sizes)))
        if any(map(nn.parameter.is_lazy, self.parameters())):
            raise part.problem("has lazy layers; size them from the count of features that its constructor gets")

    def forward(self, batch: Minibatch, features: Tensor) -> Tensor:
        if self._part.is_ours:
            return self.loss(batch, features)
        loss = self._part.call(self.loss, batch, features)
        if not isinstance(loss, Tensor) or loss.shape not in ((), (1,), batch.weights.shape):
            gave = f"the shape {list(loss.shape)}" if isinstance(loss, Tensor) else f"a {type(loss).__name__}"
            raise self._part.problem(
                f"gave {gave}, and must give a tensor of one number or of {list(batch.weights.shape)}"
            )
        if not loss.isfinite().all():
            raise self._part.problem("gave a loss that is NaN or infinite")
        return loss if loss.dim() == 2 else loss.sum()
