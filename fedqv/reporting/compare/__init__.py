"""Judging measured figures against published ones."""
