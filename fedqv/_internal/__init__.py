"""Plumbing: files, text, quiet Trainers, plots, and users' code."""
