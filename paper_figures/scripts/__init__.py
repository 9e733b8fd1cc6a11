"""Lays out the paper's tables and figures from reproduce/results/. `make figures` runs it."""
