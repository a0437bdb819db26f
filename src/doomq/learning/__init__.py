"""Returns and losses as pure functions, and the learner that applies them."""
