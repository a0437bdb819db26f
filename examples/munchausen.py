"""Munchausen DQN (Vieillard and others, 2020): soft targets, with the policy's own log-probability as a reward."""

from torch.nn import functional as F

import doomq

TEMPERATURE, SHARE, FLOOR = 0.03, 0.9, -1


def munchausen(batch, features):  # for one group of actions
    now, following = map(batch.network.action_values, (batch.target_outputs, batch.next_target_outputs))
    log_policy = TEMPERATURE * (now / TEMPERATURE).log_softmax(2)
    bonus = SHARE * log_policy.gather(2, batch.actions)[..., 0].clamp(min=FLOOR)
    soft_value = TEMPERATURE * (following / TEMPERATURE).logsumexp(2)
    targets = batch.rewards + bonus + batch.discount * ~batch.terminal * soft_value
    return F.huber_loss(batch.values.gather(2, batch.actions)[..., 0], targets, reduction="none")


settings = {"losses": munchausen, "temporal_difference": False, "head": "scalar", "target": "soft"}
run = doomq.train("defend_the_center", settings=settings | {"target_rate": 0.1}, steps=40_000)
print("kills:", run.eval["mean"]["kills"])
