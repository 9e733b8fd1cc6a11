"""Which settings the labels of a grid's axis stand for. A run folder holds the label alone, so this is inferred."""

from collections.abc import Sequence
from dataclasses import dataclass

from fedqv.experiments.plan.recipe import is_under
from fedqv.reporting.collect.records import Record
from fedqv.reporting.collect.settings import distinct_values


@dataclass(frozen=True)
class LabelledAxis:
    """A grid's axis, as its labels show it in the runs."""

    name: str
    is_setting: bool
    """False for a free name, such as `threat`."""
    fixed: frozenset[str]
    """The settings that have one value under each label."""
    keys: frozenset[str]
    """Those of them that tell the labels apart."""


def labelled_axes(records: Sequence[Record]) -> list[LabelledAxis]:
    """Those that say the most come first."""
    names = sorted({name for record in records for name in record.labels})
    axes = [_infer(name, [record for record in records if name in record.labels]) for name in names]
    return sorted((axis for axis in axes if axis.keys), key=lambda axis: -len(axis.keys))


def _infer(name: str, records: list[Record]) -> LabelledAxis:
    values = distinct_values(record.settings for record in records)
    below = {key for key in values if is_under(key, name)}
    fixed = set(below or values)
    for label in {record.labels[name] for record in records}:
        own = distinct_values(record.settings for record in records if record.labels[name] == label)
        fixed -= {key for key, found in own.items() if len(found) > 1}
    keys = {key for key in fixed if len(values[key]) > 1} | (below & {name})
    return LabelledAxis(name, bool(below), frozenset(fixed), frozenset(keys))
