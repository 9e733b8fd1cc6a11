"""Weights & Biases: the account, a run's logger, sweeps and the workspace."""
