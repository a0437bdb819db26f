"""Start from the shipped agent of another scenario."""

import doomq

run = doomq.train("defend_the_line", init="defend_the_center", steps=40_000)
print("return:", run.eval["mean"]["return"])
