"""Training, evaluation, checkpoints, video, and the run folder."""
