"""fedqv-cli."""

from fedqv.cli.main import main

__all__ = ["main"]
