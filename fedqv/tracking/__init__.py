"""Weights & Biases: the account, a run's logger, and its final figures."""
