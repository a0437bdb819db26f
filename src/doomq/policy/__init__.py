"""From what an agent sees to its action: the network's forward pass for play, and exploration."""
