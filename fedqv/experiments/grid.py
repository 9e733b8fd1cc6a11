"""Expanding configs and overrides into the cells of a grid."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

from fedqv.config.files import read_config
from fedqv.config.settings import Settings
from fedqv.core.errors import ConfigError, require, suggest
from fedqv.experiments.layers import Axes, Layer, Variant, merge, same_value, split_config
from fedqv.experiments.substitutes import Substitutes

MAX_CELLS = 10_000

Config = str | Path | Mapping[str, Any]


@dataclass(frozen=True)
class Cell:
    """One combination of a grid's axes."""

    settings: Settings
    coordinates: dict[str, str]
    """Where the cell lies on each axis: its variant's label, or else its value."""
    labels: dict[str, str]
    """The coordinates that are labels."""
    parts: dict[str, set[str]] = field(default_factory=dict)
    """For each axis, the settings that it varies, up to their first dot."""


def expand(configs: Sequence[Config], overrides: Mapping[str, Any] | None = None) -> list[Cell]:
    """Every cell, checked. Later sources win over earlier ones, and pin the axes that they name."""
    contents = [_read(config) for config in [*configs, overrides or {}]]
    sources = [split_config(*content) for content in contents]
    substitutes = Substitutes(contents)
    stages = _pin(sources)
    cells = []
    # For each argument that was given: None once some cell's class takes it, else why the last one did not.
    complaints: dict[tuple[Layer, str], str | None] = {}
    for variants, winners in _combinations(stages):
        settings = _parse(winners, substitutes, complaints)
        coordinates = {axis: _coordinate(axis, variant, winners) for axis, variant in variants.items()}
        labels = {axis: variant.label for axis, variant in variants.items() if variant.label is not None}
        parts = {axis: {key.partition(".")[0] for key in variant.layer.values} for axis, variant in variants.items()}
        cells.append(Cell(settings, coordinates, labels, parts))
    if any(complaints.values()) and stages != sources:
        # A file's argument is not at fault just because a pin removed the cells that take it.
        for _, winners in _combinations(sources[:-1]):
            _parse(winners, substitutes, complaints)
    for (layer, key), complaint in complaints.items():
        if complaint:
            raise ConfigError(layer.locate(f"{key}: {complaint}"))
    return cells


Stage = tuple[Layer, Axes]


def _read(config: Config) -> tuple[Mapping[str, Any], str]:
    """A config's content, and its name for errors."""
    return (config, "") if isinstance(config, Mapping) else (read_config(Path(config)), str(config))


def _pin(sources: list[Stage]) -> list[Stage]:
    stages: list[Stage] = []
    for layer, axes in sources:
        values = dict(layer.values)
        pinned = []
        for earlier_layer, earlier_axes in stages:
            kept = {}
            for axis, variants in earlier_axes.items():
                if axis not in axes:
                    kept[axis] = _pin_axis(axis, variants, layer, values)
            pinned.append((earlier_layer, kept))
        stages = [*pinned, (layer if len(values) == len(layer.values) else Layer(layer.source, values), axes)]
    return stages


def _pin_axis(axis: str, variants: list[Variant], layer: Layer, values: dict[str, Any]) -> list[Variant]:
    """The variants that a later layer leaves. A value that is one of the labels picks it, and leaves `values`."""
    if axis in layer.values:
        wanted = layer.values[axis]
        if labelled := [variant for variant in variants if variant.label and same_value(variant.label, wanted)]:
            values.pop(axis, None)
            return labelled
        if " " in str(wanted) and (labels := [variant.label for variant in variants if variant.label]):
            raise ConfigError(f"the grid has no {axis} labelled '{wanted}'; {suggest(str(wanted), labels)}")
        return [Variant(Layer(layer.source, {axis: wanted}), None)]
    for key, wanted in layer.values.items():
        if all(key in variant.layer.values for variant in variants):
            agreeing = [variant for variant in variants if same_value(variant.layer.values[key], wanted)]
            # A label would be untrue of a variant whose setting is overridden.
            variants = agreeing or [Variant(variant.layer, None) for variant in variants]
    return variants


def _combinations(stages: list[Stage]) -> Iterator[tuple[dict[str, Variant], dict[str, Layer]]]:
    axes = {axis: variants for _, stage_axes in stages for axis, variants in stage_axes.items()}
    count = math.prod(map(len, axes.values()))
    require(count <= MAX_CELLS, f"the grid has {count:,} cells, above the limit of {MAX_CELLS:,}; split it")
    for combination in product(*axes.values()):
        variants = dict(zip(axes, combination, strict=True))
        layers = [each for layer, own in stages for each in (layer, *(variants[axis].layer for axis in own))]
        yield variants, merge(layers)


def _parse(
    winners: dict[str, Layer], substitutes: Substitutes, complaints: dict[tuple[Layer, str], str | None]
) -> Settings:
    unused: dict[str, str] = {}
    settings = substitutes.parse({key: layer.values[key] for key, layer in winners.items()}, unused)
    for key, layer in winners.items():
        if complaints.get((layer, key), "") is not None:
            # Of several classes that refuse it, the one with a near miss has the most to say.
            earlier = complaints.get((layer, key)) or ""
            complaints[layer, key] = earlier if key in unused and "did you mean" in earlier else unused.get(key)
    return settings


def _coordinate(axis: str, variant: Variant, winners: dict[str, Layer]) -> str:
    if variant.label is not None:
        return variant.label
    values = {key: winners[key].values[key] for key in variant.layer.values if key in winners}
    return " ".join(
        _text(value) if key == axis else f"{key.removeprefix(f'{axis}.')}={_text(value)}"
        for key, value in values.items()
    )


def _text(value: Any) -> str:
    if value is None or isinstance(value, str | int | float | list | tuple | Path):
        return str(value)
    return getattr(value, "__name__", type(value).__name__)
