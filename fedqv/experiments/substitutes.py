"""A config's `substitute` key, which swaps one class for another in every cell of a grid."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from fedqv.config.parse import PARTS, parse_settings
from fedqv.config.parts import Part
from fedqv.config.resolve import find_class, flatten, resolve_part
from fedqv.config.settings import Settings
from fedqv.core.errors import require, suggest


class Substitutes:
    """The substitutes of several configs, of which the later win.

    A part is matched by all its classes, outermost first, as in `FedQV + MultiKrum`. It keeps its other arguments.
    """

    def __init__(self, configs: Sequence[tuple[Mapping[str, Any], str]]) -> None:
        self.flat: dict[tuple[str, tuple[type, ...]], dict[str, Any]] = {}
        for config, source in configs:
            where = f"{source}: substitute" if source else "substitute"
            for key, swaps in _mapping(where, config.get("substitute")).items():
                require(key in PARTS, f"{where} cannot swap '{key}'; {suggest(str(key), PARTS)}")
                for names, substitute in _mapping(f"{where}.{key}", swaps).items():
                    classes = (find_class(key, PARTS[key], name.strip()) for name in str(names).split("+"))
                    self.flat[key, tuple(classes)] = _checked(f"{where}.{key}.{names}", key, substitute)

    def parse(self, flat: Mapping[str, Any], unused: dict[str, str]) -> Settings:
        """`parse_settings`, with the substitutes in place."""
        settings = parse_settings(flat, unused)
        swapped = flat
        for key in PARTS:
            part = getattr(settings, key)
            if substitute := self.flat.get((key, tuple(each.cls for each in part.parts))):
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
    flat = flatten(key, substitute)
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
