"""What is on the disk: run folders, checkpoints, agents, metrics, and their earlier formats."""
