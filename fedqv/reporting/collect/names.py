"""Names for the values along one axis: equal settings get one name, and different settings never share one."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PureWindowsPath
from typing import TypeVar

from fedqv.config.published.figures import PROTOCOL
from fedqv.experiments.plan.recipe import is_under
from fedqv.reporting.collect.grid_axes import LabelledAxis
from fedqv.reporting.collect.records import Record
from fedqv.reporting.collect.settings import NULL, ClassPath, Settings, distinct_values, parent_of
from fedqv.reporting.collect.text import printable

# These read well without their key.
_HEADS = ("data.name", "aggregator", "attack")

Key = TypeVar("Key", bound=Hashable)


@dataclass(eq=False)
class _Value:
    settings: Settings
    records: list[Record] = field(default_factory=list)
    words: list[str] = field(default_factory=list)
    told: set[str] = field(default_factory=set)
    """The settings that the words already stand for."""
    details: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        first, rest = self.words[:1], ", ".join([*self.words[1:], *self.details])
        return printable(f"{first[0]} ({rest})" if first and rest else "".join(first) + rest)


def name_values(
    records: Sequence[Record], keys: Collection[str], labelled: Sequence[LabelledAxis], always: str = ""
) -> dict[Record, str]:
    """Each run's name on the axis that holds `keys`.

    The setting `always` is spelt out even if it does not vary. A title has none, and is kept short by passing over
    what most titles share.
    """
    by_settings: dict[object, _Value] = {}
    for record in records:
        own = {key: value for key, value in record.settings.items() if key in keys}
        by_settings.setdefault(frozenset(own.items()), _Value(own)).records.append(record)
    values = list(by_settings.values())
    for value in values:
        _add_labels(value, [axis for axis in labelled if axis.keys <= set(keys)])
        _add_heads(value)
    if always in ("", *_HEADS):
        _add_protocols(values)
    _add_details(values, always)
    _tell_apart(values)
    names = made_unique({value: value.name for value in values})
    return {record: names[value] for value in values for record in value.records}


def made_unique(names: Mapping[Key, str]) -> dict[Key, str]:
    """The last resort, for a label that happens to spell another value's name."""
    unique: dict[Key, str] = {}
    taken: set[str] = set()
    for key, name in names.items():
        unique[key], number = name, 1
        while unique[key] in taken:
            unique[key] = f"{name} #{(number := number + 1)}"
        taken.add(unique[key])
    return unique


def _add_labels(value: _Value, labelled: Sequence[LabelledAxis]) -> None:
    """A run that two grids share has the labels of one, so the commonest label of equal runs names them all."""
    used: set[str] = set()
    for axis in labelled:
        labels = Counter(record.labels[axis.name] for record in value.records if axis.name in record.labels)
        if labels and axis.keys & value.settings.keys() and not axis.keys & used:
            value.words.append(labels.most_common(1)[0][0])
            value.told |= axis.fixed
            used |= axis.keys


def _add_heads(value: _Value) -> None:
    for head in reversed(_HEADS):
        if head in value.settings and head not in value.told:
            classes = [key for key, text in value.settings.items() if is_under(key, head) and type(text) is ClassPath]
            words = [value.settings[key].rpartition(".")[2] for key in classes]
            # FedQV(defence=MultiKrum) is known as "MultiKrum + FedQV". A Windows path splits at either slash.
            text = " + ".join(reversed(words) if head == "aggregator" else words)
            value.words.insert(0, text or PureWindowsPath(value.settings[head]).name or value.settings[head])
            value.told |= {head, *classes}


def _add_protocols(values: list[_Value]) -> None:
    """A protocol changes many settings at once. Where it tells namesakes apart, its label stands for them all."""
    by_name = defaultdict(list)
    for value in values:
        by_name[value.name].append(value)
    for namesakes in (each for each in by_name.values() if len(each) > 1):
        labels = [
            {record.labels[PROTOCOL] for record in value.records if PROTOCOL in record.labels} for value in namesakes
        ]
        if all(len(own) == 1 for own in labels) and len(set.union(*labels)) == len(namesakes):
            for value, own in zip(namesakes, labels, strict=True):
                value.words += own
                value.told |= value.settings.keys()


def _add_details(values: list[_Value], always: str) -> None:
    """Spell out what varies. An argument is compared within its class, and only where no label stands for it."""

    def among(value: _Value, key: str) -> tuple[str, str | None]:
        return key, value.settings.get(parent_of(key))

    seen = defaultdict(set)
    for value in values:
        for key, text in value.settings.items():
            if key not in value.told or parent_of(key) not in value.settings:
                seen[among(value, key)].add(text)
    counts = Counter(item for value in values for item in value.settings.items())
    usual = set() if always else {item for item, count in counts.items() if count > len(values) / 2}
    for value in values:
        untold = [key for key, text in value.settings.items() if key not in value.told and (key, text) not in usual]
        keys = [key for key in untold if len(seen[among(value, key)]) > 1 or key == always]
        in_use = [key for key in keys if value.settings[key] != NULL]
        value.details = [_detail(key, value.settings) for key in (in_use if in_use or value.words else keys)]


def _tell_apart(values: list[_Value]) -> None:
    by_name = defaultdict(list)
    for value in values:
        by_name[value.name].append(value)
    for namesakes in by_name.values():
        keys = distinct_values(value.settings for value in namesakes)
        differing = [key for key in keys if len({value.settings.get(key) for value in namesakes}) > 1]
        # Where the classes differ, their arguments need not be listed too.
        outermost = [key for key in differing if parent_of(key) not in differing]
        enough = len({tuple(map(value.settings.get, outermost)) for value in namesakes}) == len(namesakes)
        for value in namesakes:
            value.details += [_detail(key, value.settings) for key in (outermost if enough else differing)]


def _detail(key: str, settings: Settings) -> str:
    return f"{key.removeprefix('aggregator.').removeprefix('attack.')}={settings.get(key, 'unset')}"
