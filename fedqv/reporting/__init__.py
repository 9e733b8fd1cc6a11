"""Curves, vote maps, tables and the report. Nothing here imports torch."""
