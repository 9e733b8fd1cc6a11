"""A published figure, its tie to a run, and the file in the run's folder that keeps that tie for `report`."""

import json
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from fedqv._internal.files import write_text
from fedqv.core.errors import StoreError

PUBLISHED = "published.json"
PROTOCOL = "protocol"
"""The axis whose variants are readings of the paper. None of them counts as a changed setting."""
WORST, ANY = "worst", "any"
"""In place of a setting's value: the figure is the worst over that axis, or does not depend on it."""


@dataclass(frozen=True)
class Figure:
    """One line of a file of published figures, in percent."""

    line: int
    place: tuple[tuple[str, str], ...]
    """The settings or axes that say which cell it is, each with its value or label."""
    metric: str
    last: int | None
    """It is the mean of so many last evaluations, or else the best of all."""
    value: float
    standard_error: float | None = None
    no_verdict: str = ""
    """Why it cannot be compared, if the file says so."""


@dataclass(frozen=True)
class Counterpart:
    """The published figure that a run measures."""

    table: str
    """The name of the CSV file."""
    figure: Figure
    protocol: str = ""
    """What sets the run apart from the other cells that measure the same figure."""
    changed: tuple[str, ...] = ()
    """The settings in which the run departs from the paper's."""
    case: str = ""
    """For a worst case, which of the cases the run is."""
    cases: int = 1
    note: str = ""
    """What the CSV file says about the whole table."""


def keep_counterparts(folder: Path, counterparts: Sequence[Counterpart]) -> None:
    """Several tables and protocols may share a run, so each replaces only its own entries."""
    if not counterparts or not folder.is_dir():
        return
    earlier = []
    with suppress(StoreError):
        earlier = read_counterparts(folder)
    renewed = {(each.table, each.protocol) for each in counterparts}
    kept = [*(each for each in earlier if (each.table, each.protocol) not in renewed), *counterparts]
    try:
        if set(kept) != set(earlier):
            write_text(folder / PUBLISHED, json.dumps([asdict(each) for each in kept], indent=2) + "\n")
    except StoreError:
        warnings.warn(f"a run in {folder.parent} cannot be written to, so `report` will lack its figures", stacklevel=1)


def read_counterparts(folder: Path) -> list[Counterpart]:
    """Those that a run's folder keeps, if any."""
    file = folder / PUBLISHED
    try:
        return [_counterpart(entry) for entry in json.loads(file.read_bytes())] if file.exists() else []
    except (OSError, ValueError, TypeError, KeyError) as error:
        raise StoreError(f"{file} is damaged; run the `fedqv-cli fit` command again, which writes it anew") from error


def _counterpart(entry: dict[str, Any]) -> Counterpart:
    stored = entry["figure"]
    figure = Figure(
        int(stored["line"]),
        tuple((str(key), str(value)) for key, value in stored["place"]),
        str(stored["metric"]),
        None if stored["last"] is None else int(stored["last"]),
        float(stored["value"]),
        None if stored["standard_error"] is None else float(stored["standard_error"]),
        str(stored["no_verdict"]),
    )
    table, protocol, case, note = (str(entry[key]) for key in ("table", "protocol", "case", "note"))
    return Counterpart(table, figure, protocol, tuple(map(str, entry["changed"])), case, int(entry["cases"]), note)
