"""The labelled axes of the grids that made the runs, and the settings that their labels stand for."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from fedqv.experiments.plan.recipe import is_under
from fedqv.reporting.collect.records import Record
from fedqv.reporting.collect.settings import ClassPath, Settings, distinct_values, parent_of


@dataclass(frozen=True)
class LabelledAxis:
    """A grid's axis, over all the runs that have a label on it."""

    name: str
    is_setting: bool
    """False for a free name, such as `threat`."""
    keys: frozenset[str]
    """The settings that tell the labels apart."""
    fixed: frozenset[str]
    """Those, and the settings in which none of the runs differ."""


def labelled_axes(records: Sequence[Record]) -> list[LabelledAxis]:
    """Those that say the most come first, and otherwise they keep the order of their grid."""
    places: dict[str, int] = {}
    for record in records:
        places |= {name: place for place, name in enumerate(record.axes)}
    names = sorted({name for record in records for name in record.labels})
    axes = [_axis(name, [record for record in records if name in record.labels]) for name in names]
    return sorted((axis for axis in axes if axis.keys), key=lambda axis: (-len(axis.keys), places.get(axis.name, 0)))


def _axis(name: str, records: list[Record]) -> LabelledAxis:
    values = distinct_values(record.settings for record in records)
    below = {key for key in values if is_under(key, name)}
    covered: set[str] = set()
    for record in records:
        covered |= _as_stored(name, record) if name in record.axes else _inferred_for_older_run(record)
    fixed = {key for key in below or values if key in covered or len(values[key]) == 1}
    # A folder may hold several grids, which gave one label different meanings.
    for label in {record.labels[name] for record in records}:
        own = distinct_values(record.settings for record in records if record.labels[name] == label)
        fixed -= {key for key, found in own.items() if len(found) > 1}
    keys = {key for key in fixed if len(values[key]) > 1} | (below & {name})
    return LabelledAxis(name, bool(below), frozenset(keys), frozenset(fixed))


def _as_stored(name: str, record: Record) -> set[str]:
    """What the run's variant gave, with its arguments unless another axis gave those, and what follows from it."""
    given = [*record.axes[name], *_chosen_from(record.axes[name], record.settings)]
    by_others = {key for axis, keys in record.axes.items() if axis != name for key in keys}
    covered: set[str] = set()
    for own in given:
        taken = [other for other in by_others if other != own and is_under(other, own)]
        covered |= {key for key in record.settings if is_under(key, own) and not any(is_under(key, t) for t in taken)}
        # A list of callbacks is one setting here, though a variant may give an argument inside it.
        covered |= {key for key, text in record.settings.items() if is_under(own, key) and type(text) is not ClassPath}
    return covered


def _chosen_from(given: Collection[str], settings: Settings) -> list[str]:
    """The settings that fedqv may choose by itself, depending on the given ones."""
    chosen = ["engine", "accelerator"]
    if any(is_under(key, "data") for key in given):
        chosen.append("data.checksum")
    if "data.name" in given:
        chosen.append("model")
    if "model" in (*given, *chosen):  # The versions of how a model is handled, which are no settings of their own.
        chosen += [key for key in settings if key.endswith(".code") and parent_of(key) not in settings]
    return chosen


def _inferred_for_older_run(record: Record) -> set[str]:
    """Before version 0.2 a run kept its labels alone. A label is taken to stand for whatever varies along with it."""
    return set(record.settings)
