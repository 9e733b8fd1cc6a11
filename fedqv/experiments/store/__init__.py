"""A run on disk: its files, and how it is resumed and loaded."""

from fedqv.experiments.store.run import Run

__all__ = ["Run"]
