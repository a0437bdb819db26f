"""A reward term of your own. It changes what the agent trains on, and never its score."""

import doomq


def wary(step):
    wounds = max(0, step.before["HEALTH"] - step.after["HEALTH"])
    return step.reward - 0.01 * wounds


run = doomq.train("defend_the_center", settings={"reward": wary}, steps=40_000)
print("kills:", run.eval["mean"]["kills"])
