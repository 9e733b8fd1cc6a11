"""A config's `substitute` key, which swaps one class for another in every cell that the config covers."""

from collections.abc import Iterator, Mapping
from typing import Any

from fedqv.config.parse import PARTS, parse_settings
from fedqv.config.parts import Part
from fedqv.config.parts.resolve import find_class, resolve_part
from fedqv.config.settings import Settings
from fedqv.config.values.keys import dotted_keys
from fedqv.core.errors import require, suggest

Substitutes = dict[tuple[str, tuple[type, ...]], dict[str, Any]]
"""For a part's key and all its classes, outermost first as in `FedQV + MultiKrum`, the flat settings in its place."""


def read_substitutes(content: Any, source: str) -> Substitutes:
    """What stands under a `substitute` key, checked."""
    where = f"{source}: substitute" if source else "substitute"
    substitutes: Substitutes = {}
    for key, swaps in _mapping(where, content).items():
        require(key in PARTS, f"{where} cannot swap '{key}'; {suggest(str(key), PARTS)}")
        for names, substitute in _mapping(f"{where}.{key}", swaps).items():
            classes = (find_class(key, PARTS[key], name.strip()) for name in str(names).split("+"))
            substitutes[key, tuple(classes)] = _checked(f"{where}.{key}.{names}", key, substitute)
    return substitutes


def parse_substituted(flat: Mapping[str, Any], substitutes: Substitutes, unused: dict[str, str]) -> Settings:
    """`parse_settings`, with the substitutes in place. A part keeps its other arguments."""
    settings = parse_settings(flat, unused)
    swapped = flat
    for key in PARTS:
        part = getattr(settings, key)
        if substitute := substitutes.get((key, tuple(each.cls for each in part.parts))):
            replaced = set(_class_keys(key, part))
            swapped = substitute | {name: value for name, value in swapped.items() if name not in replaced}
    if swapped is flat:
        return settings
    unused.clear()
    return parse_settings(swapped, unused)


def _mapping(where: str, value: Any) -> Mapping[str, Any]:
    example = "substitute: {attack: {Backdoor: DBA}}"
    require(value is None or isinstance(value, Mapping), f"{where} must be a mapping, as in `{example}`")
    return value or {}


def _checked(where: str, key: str, substitute: Any) -> dict[str, Any]:
    flat = dotted_keys(key, substitute)
    require(key in flat, f"{where} needs a class_path")
    unused: dict[str, str] = {}
    resolve_part(key, PARTS[key], flat, unused)
    require(not unused, f"{where}: {next(iter(unused.values()), '')}")
    return flat


def _class_keys(key: str, part: Part) -> Iterator[str]:
    yield key
    for name, value in part.arguments.items():
        if isinstance(value, Part):
            yield from _class_keys(f"{key}.{name}", value)
