"""A grid of runs, and where they execute."""
