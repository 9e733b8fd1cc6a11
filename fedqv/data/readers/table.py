"""What CSV and Parquet tables share: which column is what."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fedqv.core.errors import DataError, suggest
from fedqv.data.dataset import Dataset, Split, assemble
from fedqv.data.readers.labels import encode_classes, encode_parties, tidy
from fedqv.data.settings import DataSettings

_LABELS = ("label", "class", "target")
_ROW_NUMBERS = ("", "unnamed: 0", "__index_level_0__")
_SUMMARIES = {"total", "totals", "grand total", "sum", "mean", "average"}


class Columns(NamedTuple):
    """A table's column names, and the positions of its label, party and features."""

    names: list[str]
    label: int
    party: int | None
    features: list[int]


def label_names(settings: DataSettings) -> list[str]:
    """The names, in lower case, that the label column may have."""
    return [tidy(settings.label_column).casefold()] if settings.label_column else list(_LABELS)


def choose_columns(path: Path, header: Sequence[str], settings: DataSettings) -> Columns:
    """Columns without a name are left out; the caller checks that nothing is lost with them."""
    names = [tidy(name) for name in header]
    named = [name for name in names if name]
    if len(set(named)) < len(named):
        twice = next(name for name in named if named.count(name) > 1)
        raise DataError(f"{path} has two columns named {twice!r}; rename one")

    def matching(*wanted: str) -> list[int]:
        return [column for column, name in enumerate(names) if name.casefold() in wanted]

    def find(setting: str, name: str) -> int:
        found = [names.index(tidy(name))] if tidy(name) in named else matching(tidy(name).casefold())
        if len(found) != 1:
            raise DataError(f"data.{setting}: {path} has no column {name!r}; {_hint(name, named)}")
        return found[0]

    ignored = {find("ignore_columns", name) for name in settings.ignore_columns or ()}
    parties = [find("party_column", settings.party_column)] if settings.party_column else matching("party")
    labels = [find("label_column", settings.label_column)] if settings.label_column else matching(*_LABELS)
    for setting, given, found in (("label", settings.label_column, labels), ("party", settings.party_column, parties)):
        if given and found[0] in ignored:
            raise DataError(f"data.{setting}_column {given!r} is also in data.ignore_columns; take it out there")
    labels = [column for column in labels if column not in ignored]
    parties = [c for c in parties if c not in ignored and (settings.party_column or c not in labels)]
    if len(labels) != 1:
        problem = "more than one column" if labels else "no column"
        choices = _hint("", [names[column] for column in labels] or named)
        raise DataError(f"{path} has {problem} named label, class or target; set data.label_column: {choices}")
    if len(parties) > 1 or parties == labels:
        raise DataError(f"{path}: set data.party_column to one column, other than the label's")
    taken = {*ignored, *labels, *parties, *matching(*_ROW_NUMBERS)}
    features = [column for column in range(len(names)) if column not in taken]
    if not features:
        raise DataError(f"{path} has no column left for features; check data.ignore_columns")
    if ids := [names[column] for column in matching("id") if column in features]:
        raise DataError(
            f"{path}: column {ids[0]!r} would be trained on; add it to data.ignore_columns, "
            "or rename it if it is a feature"
        )
    return Columns(names, labels[0], parties[0] if parties else None, features)


def to_dataset(
    path: Path, columns: Columns, x: np.ndarray, labels: list[Any], parties: list[Any], place: Callable[[int], str]
) -> Dataset:
    """`place` names a row as the user would look for it."""

    def where(column: int) -> Callable[[int], str]:
        return lambda row: f"{path}, {place(row)}, column {columns.names[column]!r}"

    for values in filter(None, (labels, parties)):
        if tidy(values[-1]).casefold().rstrip(":") in _SUMMARIES and values.count(values[-1]) == 1:
            raise DataError(f"{path}, {place(len(x) - 1)}: {values[-1]!r} looks like a summary row; remove it")
    y, classes = encode_classes(labels, where(columns.label))
    party, ids = (None, []) if columns.party is None else encode_parties(parties, where(columns.party))
    return assemble(path.stem, Split(x, y, party), None, classes, ids)


def _hint(name: str, known: list[str]) -> str:
    hint = suggest(name, known)
    return hint if len(hint) < 200 else f"choose from {', '.join(known[:5])[:90]}, …, {', '.join(known[-5:])[-90:]}"
