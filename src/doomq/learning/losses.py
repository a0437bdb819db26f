"""Our losses. Each takes a minibatch and the encoder's features, and gives one number or one for each step [T, B]."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from doomq.learning.minibatch import Minibatch
from doomq.learning.targets import gaussian_histogram, lambda_returns, multi_step, project
from doomq.spec import ENEMY

WIDEST_GAP = 0.1  # of the support, so that poor actions stay on it


def temporal_difference(batch: Minibatch, _: Tensor) -> Tensor:
    targets, network = td_targets(batch), batch.network
    if network.architecture.atoms == 1:
        return (_value(batch, batch.outputs, batch.actions) - targets).square()
    return -(targets * network.of_actions(batch.outputs, batch.actions).log_softmax(-1)).sum(-1)


@torch.no_grad()
def td_errors(batch: Minibatch, losses: Tensor) -> Tensor:
    """For the priorities: the size of the difference, or the divergence of the two distributions, [T, B]."""
    if batch.network.architecture.atoms == 1:
        return losses.sqrt()
    targets = td_targets(batch)
    return (losses + torch.xlogy(targets, targets).sum(-1)).clamp(min=0)


@torch.no_grad()
def td_targets(batch: Minibatch) -> Tensor:
    """[T, B] for a scalar head, and otherwise distributions [T, B, atoms]."""
    network, config, head = batch.network, batch.config, batch.network.architecture.head
    best = network.greedy(batch.next_outputs if config.double_q else batch.next_target_outputs)
    steps = batch.rewards, config.discount * ~batch.terminal, batch.continues
    fine = config.action_gap * _shortfall(batch) if config.action_gap else 0
    if head == "categorical":
        total, discount, last = multi_step(*steps, config.multi_step)
        following = network.of_actions(batch.next_target_outputs, best)
        following = following.gather(0, last[..., None].expand_as(following))
        return project(following.softmax(-1), total - fine, discount, network.support)
    next_values = _value(batch, batch.next_target_outputs, best)
    if config.trace:
        values = lambda_returns(*steps, next_values, config.trace) - fine
    else:
        total, discount, last = multi_step(*steps, config.multi_step)
        values = total - fine + discount * next_values.gather(0, last)
    return gaussian_histogram(values, network.support) if head == "gaussian" else values


def _value(batch: Minibatch, outputs: Tensor, actions: Tensor) -> Tensor:
    """Of these actions, [T, B]. A user's head is only ever asked for the values of all its choices."""
    network = batch.network
    if network.head:
        return network.of_actions(network.action_values(outputs)[..., None], actions)[..., 0]
    return network.action_values(network.of_actions(outputs, actions))


def _shortfall(batch: Minibatch) -> Tensor:
    """How much less the action taken is thought to be worth than the best one, [T, B].

    Advantage learning (Bellemare and others, 2016) takes a share of it off the target. The best action stays the best,
    and its lead grows out of the weights' noise.
    """
    network, support = batch.network, batch.network.support
    best, taken = (_value(batch, batch.outputs, own) for own in (network.greedy(batch.outputs), batch.actions))
    gap = (best - taken).clamp(min=0)
    return gap if len(support) == 1 else gap.minimum(WIDEST_GAP * (support[-1] - support[0]))


def anchored(batch: Minibatch, _: Tensor) -> Tensor:
    """Aitchison's code. The action taken bootstraps from the online network, and the target network holds the rest."""
    network = batch.network
    with torch.no_grad():
        following = network.of_actions(batch.next_outputs, network.greedy(batch.next_outputs))[..., 0]
        taken = batch.rewards + batch.config.discount * ~batch.terminal * following
        chosen = batch.actions + network.starts
        targets = batch.target_outputs[..., 0].scatter(2, chosen, taken[..., None].expand_as(chosen))
    return (batch.values - targets).square().mean(2)


class Enemy(nn.Module):
    """After Arnold (Lample and Chaplot, 2017): a head that says from the features where on the screen enemies are."""

    labels = ENEMY

    def __init__(self, features: int) -> None:
        super().__init__()
        self.head = nn.Linear(features, len(ENEMY))

    def forward(self, batch: Minibatch, features: Tensor) -> Tensor:
        labels = batch.labels
        truth = torch.stack([labels[name] for name in ENEMY], 2)
        return F.binary_cross_entropy_with_logits(self.head(features), truth, reduction="none").sum(2)
