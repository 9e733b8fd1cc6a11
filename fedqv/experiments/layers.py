"""A layer is one source of settings: a config file, the flags, or one value of a grid axis."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from fedqv.config.parse import PART_LISTS, PARTS, SECTIONS, is_setting, listed_parts, unknown_setting
from fedqv.config.resolve import flatten
from fedqv.core.errors import ConfigError, require


@dataclass(frozen=True, eq=False)
class Layer:
    """Settings from one source, with its name for errors."""

    source: str
    """The file's name, for errors; empty for flags and keyword arguments."""
    values: dict[str, Any]
    """By dotted key."""

    def __post_init__(self) -> None:
        for key in self.values:
            if not is_setting(key):
                raise ConfigError(self.locate(unknown_setting(key)))

    def locate(self, message: str) -> str:
        return f"{self.source}: {message}" if self.source else message


class Variant(NamedTuple):
    """One value of a grid's axis."""

    layer: Layer
    label: str | None


Axes = dict[str, list[Variant]]


def split_config(config: Mapping[str, Any], source: str) -> tuple[Layer, Axes]:
    """A config's plain settings, and its grid."""
    # A group with nothing under it, as when its lines are commented out, sets nothing.
    plain = {
        key: value
        for key, value in config.items()
        if key not in ("grid", "substitute") and (value is not None or key not in SECTIONS)
    }
    layer = Layer(source, flatten("", plain))
    grid = config.get("grid") or {}
    require(isinstance(grid, Mapping), layer.locate("grid must map settings to lists, such as `seed: [0, 1, 2]`"))
    return layer, _axes(grid, layer)


def _axes(grid: Mapping[str, Any], layer: Layer, prefix: str = "") -> Axes:
    axes: Axes = {}
    for name, listed in grid.items():
        axis = f"{prefix}{name}".replace(".init_args", "")
        is_group = axis in SECTIONS or axis.partition(".")[0] in PARTS
        if is_group and isinstance(listed, Mapping) and listed and all(isinstance(v, list) for v in listed.values()):
            axes |= _axes(listed, layer, f"{axis}.")
            continue
        if isinstance(listed, Mapping):
            entries: list[tuple[Any, Any]] = list(listed.items())
        else:
            usable = isinstance(listed, list | tuple | range)
            require(usable, layer.locate(f"grid.{axis} must be a list of values; write [{listed}]"))
            entries = [_labelled(axis, entry) for entry in listed]
        require(bool(entries), layer.locate(f"grid.{axis} is empty; list at least one value"))
        axes[axis] = [
            Variant(Layer(layer.source, _variant_values(axis, value)), None if label is None else str(label))
            for label, value in entries
        ]
    return axes


def _labelled(axis: str, entry: Any) -> tuple[Any, Any]:
    """A list entry is a value, or a mapping from one label to a value."""
    if isinstance(entry, Mapping) and len(entry) == 1:
        [(key, value)] = entry.items()
        names_setting = is_setting(str(key)) or key in SECTIONS or (axis in SECTIONS and is_setting(f"{axis}.{key}"))
        if key not in ("class_path", "init_args") and not names_setting:
            return key, value
    return None, entry


def _variant_values(axis: str, value: Any) -> dict[str, Any]:
    """A variant gives the axis its value, or is a mapping of whole settings, under an axis of any name."""
    if isinstance(value, Mapping):
        root = axis.partition(".")[0]
        if not (is_setting(axis) or axis in SECTIONS) or any(str(key).partition(".")[0] == root for key in value):
            return flatten("", value)
    return flatten(axis, value)


def merge(layers: Iterable[Layer]) -> dict[str, Layer]:
    """The layer that has the last word on each key.

    Arguments that were written beside a class go when a later layer names another class: they were meant for the first.
    """
    winners: dict[str, Layer] = {}
    for given in layers:
        layer = _with_appended(given, winners)
        for key, value in layer.values.items():
            if key in winners and not same_value(winners[key].values[key], value):
                meant_for_it = [k for k, owner in winners.items() if k.startswith(f"{key}.") and key in owner.values]
                for argument in meant_for_it:
                    del winners[argument]
        winners |= dict.fromkeys(layer.values, layer)
    return winners


def as_mapping(entry: Any) -> dict[str, Any]:
    """An entry of a list of parts, in the form that takes arguments."""
    return dict(entry) if isinstance(entry, Mapping) else {"class_path": entry}


def _with_appended(layer: Layer, winners: dict[str, Layer]) -> Layer:
    """`KEY+` adds to a list of parts. The layer gets the whole list, whose loose arguments leave `winners`."""
    values = layer.values
    for key in (key for key in PART_LISTS if f"{key}+" in layer.values):
        earlier = {name: winners.pop(name).values[name] for name in list(winners) if f"{name}.".startswith(f"{key}.")}
        entries = _entries(key, values if key in values else earlier | values) + _entries(f"{key}+", values)
        values = {name: v for name, v in values.items() if not name.startswith((f"{key}.", f"{key}+"))} | {key: entries}
    return layer if values is layer.values else Layer(layer.source, values)


def _entries(key: str, values: Mapping[str, Any]) -> list[Any]:
    beside = {name.removeprefix(f"{key}."): value for name, value in values.items() if name.startswith(f"{key}.")}
    return [as_mapping(entry) | beside for entry in listed_parts(values.get(key))]


def same_value(first: Any, second: Any) -> bool:
    """Equal as a user means it: a flag's text against a file's number, or a name in another spelling."""
    if first is second:
        return True
    try:
        return float(first) == float(second)
    except (TypeError, ValueError):
        return re.sub("[-_ ]", "", str(first)).lower() == re.sub("[-_ ]", "", str(second)).lower()
