"""Sharing out the settings: each goes to the rows, to the columns, or to the titles that split the tables."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from fedqv.core.errors import ConfigError, require, suggest
from fedqv.experiments.plan.recipe import OF_AN_ATTACK
from fedqv.reporting.collect.grid_axes import LabelledAxis
from fedqv.reporting.collect.records import Record
from fedqv.reporting.collect.settings import distinct_values, parent_of

# A label that also stands for one of these does not pull it into the rows or columns unasked.
_NOT_TAKEN_ALONG = {"aggregator", "attack", "data", "model", "rounds", "engine", "accelerator", "results_version"}
_OTHERS = ""


class Axis(NamedTuple):
    """The settings that a table's rows, or its columns, stand for."""

    name: str
    keys: frozenset[str]


class Axes(NamedTuple):
    """A table's rows and columns."""

    rows: list[Axis]
    columns: list[Axis]
    titles: list[Axis]


def choose_axes(
    records: Sequence[Record], labelled: Sequence[LabelledAxis], rows: Sequence[str], columns: Sequence[str]
) -> Axes:
    """Every setting of every run belongs to exactly one of the axes."""
    claims = _Claims(records, labelled)
    _check(rows, columns, claims, records)
    # A setting that is named wins over a label that stands for it.
    for name in sorted([*rows, *columns], key=lambda name: name in claims.free):
        claims.take(name)
    rows = rows or claims.take_default(["aggregator", "attack"], or_varying=False)
    columns = columns or claims.take_default(["attack", "aggregator"], or_varying=True)
    titles = []
    for name in dict.fromkeys(["data.name", *claims.free, "aggregator", "attack", *(axis.name for axis in labelled)]):
        if claims.is_open(name):
            claims.take(name)
            titles.append(name)
    return Axes(*([claims.axis(name) for name in names] for names in (rows, columns, [*titles, _OTHERS])))


class _Claims:
    """Which axis has taken which setting. A setting that none has taken goes with its parent."""

    def __init__(self, records: Sequence[Record], labelled: Sequence[LabelledAxis]) -> None:
        self.records = records
        self.values = distinct_values(record.settings for record in records)
        self.free = {axis.name: axis.keys for axis in labelled if not axis.is_setting}
        self.owners: dict[str, str] = {}

    def take(self, name: str) -> None:
        for key in self.free.get(name, [name]):
            self.owners.setdefault(key, name)

    def is_open(self, name: str) -> bool:
        return all(self.owner(key) == _OTHERS for key in self.free.get(name, [name]))

    def owner(self, key: str) -> str:
        return next((self.owners[name] for name in _lineage(key) if name in self.owners), _OTHERS)

    def axis(self, name: str) -> Axis:
        return Axis(name, frozenset(key for key in self.values if self.owner(key) == name))

    def take_default(self, parts: list[str], or_varying: bool) -> list[str]:
        """The first part that is left, or with `or_varying` the first thing left that varies, the parts first."""
        left = [part for part in parts if self.is_open(part)]
        if or_varying:
            by_count = sorted(self.values, key=lambda key: -len(self.values[key]))
            varying = (name for name in [*left, *self.free, *by_count] if self.is_open(name) and self._varies(name))
            left = [name] if (name := next(varying, None)) else left
        for name in left[:1]:
            self.take(name)
            self._take_labelled_with(name)
        return left[:1]

    def _varies(self, name: str) -> bool:
        names = set(self.free.get(name, [name]))
        keys = [key for key in self.values if self.owner(key) == _OTHERS and names & set(_lineage(key))]
        if name == "data.checksum" and len(self.values["data.name"]) > 1:
            return False
        return any(len(self.values[key]) > 1 for key in keys)

    def _take_labelled_with(self, part: str) -> None:
        """A labelled variant may set more than the part, as {aggregator: FedAvg, privacy.noise: 1} does."""
        for keys in self.free.values():
            others = [key for key in keys if self.owner(key) != part]
            barred = any(name in _NOT_TAKEN_ALONG for key in others for name in _lineage(key))
            if len(others) < len(keys) and not barred and all(map(self.is_open, others)):
                self.owners |= dict.fromkeys(others, part)


def _lineage(key: str) -> Iterable[str]:
    while key:
        yield key
        key = "attack" if key in OF_AN_ATTACK else parent_of(key)


def _check(rows: Sequence[str], columns: Sequence[str], claims: _Claims, records: Sequence[Record]) -> None:
    known = dict.fromkeys([*claims.free, *(name for key in claims.values for name in _lineage(key))])
    for flag, names in (("--rows", rows), ("--columns", columns)):
        for name in names:
            require(name != "seed", f"{flag} cannot be seed: each cell is a mean over seeds; the page lists every run")
            if name not in known and any(name in record.labels for record in records):
                raise ConfigError(f"{flag}: the labels of '{name}' tell no runs apart here; name a setting instead")
            hint = suggest(name, known)
            if not hint.startswith("did you mean"):
                varying = [key for key, values in claims.values.items() if len(values) > 1]
                hint = suggest(name, ["aggregator", "attack", *claims.free, *varying])
            require(name in known, f"{flag}: no run has a setting or labelled axis '{name}'; {hint}")
            require([*rows, *columns].count(name) == 1, f"'{name}' is named twice in --rows and --columns; drop one")
