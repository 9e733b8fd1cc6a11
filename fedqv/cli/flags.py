"""Telling a command's own options from the settings of its runs."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from fedqv.config.grid.merge import as_mapping
from fedqv.config.hints import SETTINGS, our_names
from fedqv.config.parse import PART_LISTS, is_setting, unknown_setting
from fedqv.config.values.words import same_value
from fedqv.config.values.yaml_files import parse_yaml, read_config
from fedqv.core.errors import ConfigError, nearest, require


def split_flags(
    arguments: Sequence[str], switches: Sequence[str], options: Sequence[str]
) -> tuple[list[str], dict[str, Any]]:
    """The command's own options, and the settings, whose types are known only once each cell's classes are."""
    own: list[str] = []
    overrides: dict[str, Any] = {}
    words = list(arguments)
    while words:
        word = words.pop(0)
        hint = f"--config {word}" if word.endswith((".yaml", ".yml")) else "--SETTING VALUE"
        require(word.startswith("--"), f"unexpected '{word}'; write {hint}")
        name, has_value, value = word[2:].partition("=")
        key = name.replace("-", "_")
        if key in switches:
            own.append(f"--{key}{has_value}{value}")
            continue
        if key not in options and not is_setting(key):
            _refuse_with_hint(name, [*switches, *options], arguments)
        if not has_value:
            require(bool(words) and not words[0].startswith("--"), f"--{name} needs a value")
            value = words.pop(0)
        if key in options:
            own.append(f"--{key}={value}")
            continue
        content = parse_yaml(value, f"--{name}") if value.startswith(("[", "{")) or value == "null" else value
        if key.startswith("grid."):
            overrides.setdefault("grid", {})[key.removeprefix("grid.")] = content
        elif key.endswith("+"):
            overrides.setdefault(key, []).extend(content if isinstance(content, list) else [content])
        elif appended := next(
            (name for name in PART_LISTS if key.startswith(f"{name}.") and overrides.get(f"{name}+")), ""
        ):
            entries = overrides[f"{appended}+"]  # As in Lightning's CLI, an argument goes to the last one.
            entries[-1] = as_mapping(entries[-1]) | {key.removeprefix(f"{appended}."): content}
        else:
            overrides[key] = content
    return own, overrides


def _refuse_with_hint(name: str, options: Sequence[str], arguments: Sequence[str]) -> None:
    """Before its value is read, since the field's flags, such as --gpu, may have none."""
    key = name.replace("-", "_")
    is_fields_word, meant = bool(our_names(key, SETTINGS)), nearest(key, options)
    if (is_fields_word or meant) and not _is_axis(key, arguments):
        require(not is_fields_word, unknown_setting(key))
        raise ConfigError(f"unknown option '--{name}'; did you mean '{meant}'?")


def _is_axis(key: str, arguments: Sequence[str]) -> bool:
    """Whether a config's grid has an axis of this name, which may well resemble an option."""
    words = [piece for word in arguments for piece in word.split("=", 1)]
    grids = [read_config(Path(file)).get("grid") for flag, file in pairwise(words) if flag == "--config"]
    return any(same_value(axis, key) for grid in grids if isinstance(grid, dict) for axis in grid)
