"""Stop as soon as an evaluation during training is good enough."""

import doomq


def good_enough(row):  # each row of metrics.jsonl
    return row["kind"] == "test" and row["mean"]["kills"] >= 15


run = doomq.train("defend_the_center", settings={"epochs": 20}, steps=100_000, callback=good_enough)
print("steps:", run.steps, "kills:", run.eval["mean"]["kills"])
