"""Our losses. Each takes a minibatch and the encoder's features, and gives one number or one for each step [T, B]."""

import torch
from torch import Tensor

from doomq.learning import distributions, returns
from doomq.learning.minibatch import Minibatch


def temporal_difference(batch: Minibatch, _: Tensor) -> Tensor:
    targets, taken = td_targets(batch), batch.network.of_actions(batch.outputs, batch.actions)
    if batch.network.architecture.head == "scalar":
        batch.errors = (taken.squeeze(-1) - targets).abs()
        return batch.errors.square()
    losses = -(targets * taken.log_softmax(-1)).sum(-1)
    batch.errors = losses + torch.xlogy(targets, targets).sum(-1) if batch.config.prioritized else losses
    return losses


@torch.no_grad()
def td_targets(batch: Minibatch) -> Tensor:
    """[T, B] for a scalar head, and otherwise distributions [T, B, atoms]."""
    network, config, head = batch.network, batch.config, batch.network.architecture.head
    judged = batch.next_target_outputs()
    following = network.of_actions(judged, network.greedy(judged if batch.next_outputs is None else batch.next_outputs))
    steps = batch.rewards, config.discount * ~batch.terminal, batch.continues
    if config.trace:
        values = returns.lambda_returns(*steps, network.action_values(following), config.trace)
    else:
        total, discount, last = returns.multi_step(*steps, config.multi_step)
        following = following.gather(0, last[..., None].expand_as(following))
        if head == "categorical":
            return distributions.project(following.softmax(-1), total, discount, network.support)
        values = total + discount * network.action_values(following)
    return values if head == "scalar" else distributions.gaussian_histogram(values, network.support)
