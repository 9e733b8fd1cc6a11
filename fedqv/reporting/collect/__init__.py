"""Sorting run folders into the cells of tables."""
