"""The paper's experiments: their configs, the command that runs them, and the measured results."""
