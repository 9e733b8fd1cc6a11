"""Replacing a run's CSV files, also while a spreadsheet has them open."""

from contextlib import suppress
from pathlib import Path

from fedqv._internal.files import write_text


def write_table(file: Path, text: str) -> None:
    """Windows cannot replace a file that is open in a spreadsheet. The table then waits beside it, as NAME.new.csv."""
    write_text(_waiting(file), text)
    settle_table(file)


def settle_table(file: Path) -> None:
    """Move a table that is waiting into its place, if that is free by now."""
    with suppress(FileNotFoundError, PermissionError):
        _waiting(file).replace(file)


def _waiting(file: Path) -> Path:
    return file.with_suffix(".new.csv")


def latest_table(file: Path) -> Path:
    """The file, or the table that is waiting to replace it."""
    return _waiting(file) if _waiting(file).exists() else file
