"""Keeps `pytest --doctest-modules` away from an integration whose extra is not installed."""

from importlib.util import find_spec

collect_ignore = [] if find_spec("flwr") else ["flower"]
