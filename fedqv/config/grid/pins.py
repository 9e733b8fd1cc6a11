"""How a later config or a flag narrows the axes of an earlier grid."""

from dataclasses import replace
from typing import Any

from fedqv.config.grid.merge import Layer, Stage, Variant
from fedqv.config.parse import PARTS
from fedqv.config.values.words import same_value
from fedqv.core.errors import ConfigError, require, suggest


def pin(sources: list[Stage]) -> list[Stage]:
    """The sources, each with what the later ones leave of its axes. A later axis replaces one of the same name."""
    stages: list[Stage] = []
    for layer, axes in sources:
        values = dict(layer.values)
        pinned = []
        for earlier, earlier_axes in stages:
            kept = {axis: variants for axis, variants in earlier_axes.items() if axis not in axes}
            pinned.append((earlier, {axis: _pin_axis(axis, kept[axis], earlier, layer, values) for axis in kept}))
        stages = [*pinned, (layer if len(values) == len(layer.values) else replace(layer, values=values), axes)]
    return stages


def _pin_axis(axis: str, variants: list[Variant], base: Layer, layer: Layer, values: dict[str, Any]) -> list[Variant]:
    """The variants that a later layer leaves. A value that is one of the labels picks it, and leaves `values`."""
    labels = [variant.label for variant in variants if variant.label]
    if axis in layer.picks or axis in layer.values:
        wanted = (layer.picks | layer.values)[axis]
        if labelled := [variant for variant in variants if variant.label and same_value(variant.label, wanted)]:
            values.pop(axis, None)
            return labelled
        if axis in layer.picks or (" " in str(wanted) and labels):
            require(bool(labels), layer.locate(f"the variants of {axis} have no labels; name one of their settings"))
            raise ConfigError(
                layer.locate(f"the grid has no {axis} labelled '{wanted}'; {suggest(str(wanted), labels)}")
            )
        return [Variant(Layer(layer.source, {axis: wanted}), None)]
    for key, wanted in layer.values.items():
        if key in PARTS and any(key in variant.layer.values for variant in variants):
            variants = _pin_part(key, wanted, variants, base)
        elif all(key in variant.layer.values for variant in variants):
            agreeing = [variant for variant in variants if same_value(variant.layer.values[key], wanted)]
            # A label would be untrue of a variant whose setting is overridden.
            variants = agreeing or [Variant(variant.layer, None) for variant in variants]
    return variants


def _pin_part(key: str, wanted: Any, variants: list[Variant], base: Layer) -> list[Variant]:
    """The variants that have this class, or else those that name none, or else what all of them have in common."""
    agreeing = [each for each in variants if same_value((base.values | each.layer.values).get(key), wanted)]
    if kept := agreeing or [each for each in variants if key not in each.layer.values]:
        return kept
    # A setting that only some variants have was meant for their classes, as the server's samples are for FLTrust.
    shared = set.intersection(*(set(each.layer.values) for each in variants))
    distinct = {}
    for variant in variants:
        values = {k: v for k, v in variant.layer.values.items() if k in shared and not k.startswith(f"{key}.")}
        values[key] = wanted
        distinct[repr([values, variant.layer.substitutes])] = Variant(replace(variant.layer, values=values), None)
    return list(distinct.values())
