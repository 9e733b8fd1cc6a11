"""The rounds of one run."""
