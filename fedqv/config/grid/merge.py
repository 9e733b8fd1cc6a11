"""A layer is one source of settings: a config file, the flags, or one value of a grid axis."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple

from fedqv.config.grid.substitutes import Substitutes, read_substitutes
from fedqv.config.parse import PART_LISTS, PARTS, SECTIONS, is_setting, listed_parts, unknown_setting
from fedqv.config.values.keys import dotted_keys
from fedqv.config.values.words import same_value
from fedqv.config.values.yaml_files import read_config
from fedqv.core.errors import ConfigError, require


@dataclass(frozen=True, eq=False)
class Layer:
    """Settings from one source, with its name for errors."""

    source: str
    """The file's name, for errors; empty for flags and keyword arguments."""
    values: dict[str, Any]
    """By dotted key."""
    substitutes: Substitutes = field(default_factory=dict)
    picks: dict[str, Any] = field(default_factory=dict)
    """The label that it asks for on each earlier axis whose name is no setting."""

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
Stage = tuple[Layer, Axes]


def split_config(config: Mapping[str, Any], source: str, earlier_axes: Collection[str] = ()) -> Stage:
    """A config's plain settings, and its grid."""
    named = {axis for axis in earlier_axes if _has_free_name(axis)}
    picks = {axis: key for key in config for axis in named if same_value(axis, key)}
    # A group with nothing under it, as when its lines are commented out, sets nothing.
    plain = {
        key: value
        for key, value in config.items()
        if key not in ("grid", "published", *picks.values()) and (value is not None or key not in SECTIONS)
    }
    for key in (str(key) for key in plain if _has_free_name(str(key))):
        for meant in get_close_matches(key, [*named, "published"], n=1, cutoff=0.8):
            raise ConfigError(Layer(source, {}).locate(f"unknown setting '{key}'; did you mean '{meant}'?"))
    layer = replace(_layer(source, plain), picks={axis: config[key] for axis, key in picks.items()})
    grid = config.get("grid") or {}
    require(isinstance(grid, Mapping), layer.locate("grid must map settings to lists, such as `seed: [0, 1, 2]`"))
    return layer, _axes(grid, layer)


def _has_free_name(axis: str) -> bool:
    return not (is_setting(axis) or axis in SECTIONS)


def _layer(source: str, content: Mapping[str, Any]) -> Layer:
    settings = {key: value for key, value in content.items() if key != "substitute"}
    return Layer(source, dotted_keys("", settings), read_substitutes(content.get("substitute"), source))


def _axes(grid: Mapping[str, Any], layer: Layer, prefix: str = "") -> Axes:
    axes: Axes = {}
    for name, listed in grid.items():
        axis = f"{prefix}{name}".replace(".init_args", "")
        is_group = axis in SECTIONS or axis.partition(".")[0] in PARTS
        if is_group and isinstance(listed, Mapping) and listed and all(isinstance(v, list) for v in listed.values()):
            axes |= _axes(listed, layer, f"{axis}.")
            continue
        axes[axis] = []
        for label, value in _entries_of(axis, listed, layer):
            if label is None and _has_free_name(axis) and str(value).endswith((".yaml", ".yml")):
                axes[axis] += _variants_in(Path(layer.source).parent / value, axis)
            else:
                axes[axis].append(_variant(axis, label, value, layer.source))
    return axes


def _entries_of(axis: str, listed: Any, layer: Layer) -> list[tuple[Any, Any]]:
    """Each value of an axis, after its label or None."""
    if isinstance(listed, Mapping):
        entries = list(listed.items())
    else:
        usable = isinstance(listed, list | tuple | range)
        require(usable, layer.locate(f"grid.{axis} must be a list of values; write [{listed}]"))
        entries = [_labelled(axis, entry) for entry in listed]
    require(bool(entries), layer.locate(f"grid.{axis} is empty; list at least one value"))
    return entries


def _variants_in(file: Path, axis: str) -> list[Variant]:
    """Several configs share a variant by listing a file that holds the same axis."""
    config = read_config(file)
    usable = list(config) == ["grid"] and isinstance(config["grid"], Mapping) and list(config["grid"]) == [axis]
    require(usable, f"{file} is listed in grid.{axis}, so it must hold `grid: {{{axis}: {{LABEL: SETTINGS}}}}` alone")
    entries = _entries_of(axis, config["grid"][axis], Layer(str(file), {}))
    return [_variant(axis, label, value, str(file)) for label, value in entries]


def _labelled(axis: str, entry: Any) -> tuple[Any, Any]:
    """A list entry is a value, or a mapping from one label to a value."""
    if isinstance(entry, Mapping) and len(entry) == 1:
        [(key, value)] = entry.items()
        names_setting = is_setting(str(key)) or key in SECTIONS or (axis in SECTIONS and is_setting(f"{axis}.{key}"))
        if key not in ("class_path", "init_args", "substitute") and not names_setting:
            return key, value
    return None, entry


def _variant(axis: str, label: Any, value: Any, source: str) -> Variant:
    """A variant gives the axis its value, or is a mapping of whole settings, under an axis of any name."""
    root = axis.partition(".")[0]
    whole = isinstance(value, Mapping) and (
        _has_free_name(axis) or any(str(key).partition(".")[0] == root for key in value)
    )
    layer = _layer(source, value) if whole else Layer(source, dotted_keys(axis, value))
    return Variant(layer, None if label is None else str(label))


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
    return layer if values is layer.values else replace(layer, values=values)


def _entries(key: str, values: Mapping[str, Any]) -> list[Any]:
    beside = {name.removeprefix(f"{key}."): value for name, value in values.items() if name.startswith(f"{key}.")}
    return [as_mapping(entry) | beside for entry in listed_parts(values.get(key))]
