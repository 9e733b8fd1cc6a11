"""Checking one value against its annotation, with jsonargparse."""

import os
import types
from functools import cache
from typing import Any, Literal, Union, get_args, get_origin

import numpy as np
from jsonargparse import ArgumentError, ArgumentParser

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
    value = _from_python(value)
    if value is None and (type(None) in options or hint is Any):
        return None
    if hint is Any and not isinstance(value, str):
        return value
    choices = [choice for option in options if get_origin(option) is Literal for choice in get_args(option)]
    # In turn: as given; `out: 2024`, where YAML saw a number; `rounds: 100.0`.
    readings = [value, str(value) if type(value) in (int, float) and str in options else None, _whole(value)]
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
