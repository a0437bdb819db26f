"""Planning a run, its loop, and taking it from a checkpoint to its end."""
