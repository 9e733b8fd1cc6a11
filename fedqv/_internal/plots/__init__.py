"""What the figures of W&B and of reports have in common."""
