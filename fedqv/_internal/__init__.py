"""Plumbing: files, text, quiet Trainers, users' code, and former import paths."""
