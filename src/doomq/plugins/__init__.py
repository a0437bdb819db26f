"""A user's own code: finding it, keeping a copy, running it, and saying where it failed."""
