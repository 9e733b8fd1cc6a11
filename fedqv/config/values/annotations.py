"""Checking one value against its annotation, with jsonargparse."""

import os
import types
from collections.abc import Mapping
from functools import cache
from typing import Any, Literal, Union, get_args, get_origin

import numpy as np
from jsonargparse import ArgumentError, ArgumentParser

from fedqv.config.values.words import read_word
from fedqv.core.errors import ConfigError, suggest

_WORDS = {int: "a whole number", float: "a number", bool: "true or false", str: "text", type(None): "null"}


def alternatives(hint: Any) -> tuple[Any, ...]:
    """The members of a union, or else the annotation alone."""
    return get_args(hint) if get_origin(hint) in (Union, types.UnionType) else (hint,)


def typed(key: str, value: Any, hint: Any) -> Any:
    """The value as its annotation wants it.

    >>> typed("local.lr", "1e-3", float)
    0.001
    """
    options = alternatives(hint)
    value = _read_words(key, _from_python(value), hint)
    if hint is Any or (value is None and type(None) in options) or (isinstance(value, str) and str in options):
        return value
    choices = [choice for option in options if get_origin(option) is Literal for choice in get_args(option)]
    # In turn: as given; `out=2024` from Python; `rounds: 100.0`.
    readings = [value, str(value) if type(value) in (int, float) and str in options else None, _whole(value)]
    if _has_stray_text(value, hint):  # jsonargparse would read it as YAML does, in base 8 or 60.
        readings = []
    for reading in readings:
        try:
            if reading is not None:
                return _parser(hint).parse_object({"value": reading}).value
        except ArgumentError:
            continue
    if choices and isinstance(value, str):
        raise ConfigError(f"{key} cannot be '{value}'; {suggest(value, map(str, choices))}")
    mend = "; for several runs, put the list under `grid`" if isinstance(value, list) and hint in _WORDS else ""
    raise ConfigError(f"{key} must be {_in_words(hint)}, not {'empty' if value is None else repr(value)}{mend}")


def _read_words(key: str, value: Any, hint: Any) -> Any:
    if isinstance(value, str):
        choices = [each for option in alternatives(hint) if get_origin(option) is Literal for each in get_args(option)]
        return str(value) if value in choices else read_word(key, value, (*alternatives(hint), *map(type, choices)))
    if isinstance(value, dict):
        return {name: _read_words(key, item, _item_hint(hint)) for name, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_read_words(key, item, _item_hint(hint)) for item in value)
    return value


def _item_hint(hint: Any) -> Any:
    """What the items of a list, or the values of a mapping, may be."""
    containers = [option for option in alternatives(hint) if get_args(option) and get_origin(option) is not Literal]
    items = [get_args(each)[-1:] if _is_mapping(each) else get_args(each) for each in containers]
    hints = tuple(item for each in items for item in each if item is not ...)
    return Union[hints] if hints else Any  # noqa: UP007


def _is_mapping(hint: Any) -> bool:
    return isinstance(get_origin(hint), type) and issubclass(get_origin(hint), Mapping)


def _has_stray_text(value: Any, hint: Any) -> bool:
    """Whether a word is left where only a number or a truth value may stand."""
    if isinstance(value, list | tuple):
        return any(_has_stray_text(item, _item_hint(hint)) for item in value)
    return isinstance(value, str) and set(alternatives(hint)) <= {int, float, bool, type(None)}


def _from_python(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value


def _whole(value: Any) -> int | None:
    return int(value) if isinstance(value, float) and value.is_integer() else None


@cache
def _parser(hint: Any) -> ArgumentParser:
    parser = ArgumentParser(exit_on_error=False)
    try:
        parser.add_argument("--value", type=hint)
    except ValueError:  # An annotation that jsonargparse cannot check is the class's own business.
        parser.add_argument("--value", type=Any)
    return parser


def _in_words(hint: Any) -> str:
    if len(options := alternatives(hint)) > 1:
        return " or ".join(map(_in_words, options))
    if get_origin(hint) is Literal:
        return "one of " + ", ".join(map(str, get_args(hint)))
    if get_origin(hint) is tuple and ... not in get_args(hint):
        return f"a list of {len(get_args(hint))} values, each {_in_words(get_args(hint)[0])}"
    if get_origin(hint) in (list, tuple):
        return f"a list, each value {_in_words(get_args(hint)[0])}"
    return _WORDS.get(hint, getattr(hint, "__name__", str(hint)))
