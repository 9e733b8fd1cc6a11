"""Merging configs and flags, and expanding their grid into one cell for each run."""

from fedqv.config.grid.cells import Cell, Config, expand, read_source

__all__ = ["Cell", "Config", "expand", "read_source"]
