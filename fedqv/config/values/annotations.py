"""Checking one value against its annotation, with jsonargparse."""

import os
import types
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from typing import Any, Literal, Union, get_args, get_origin

import numpy as np
from jsonargparse import ArgumentError, ArgumentParser

from fedqv.config.hints import hint_among
from fedqv.config.values.words import read_word
from fedqv.core.errors import ConfigError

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
    value = _read(key, _from_python(value), hint)
    if hint is Any or (value is None and type(None) in options) or (isinstance(value, str) and str in options):
        return value
    if value is not None and not _has_stray_text(value, hint):
        with suppress(ArgumentError):
            return _parser(hint).parse_object({"value": value}).value
    if (choices := _choices(hint)) and isinstance(value, str):
        raise ConfigError(f"{key} cannot be '{value}'; {hint_among(value, list(map(str, choices)))}")
    mend = "; for several runs, put the list under `grid`" if isinstance(value, list) and hint in _WORDS else ""
    raise ConfigError(f"{key} must be {_in_words(hint)}, not {'empty' if value is None else repr(value)}{mend}")


def _read(key: str, value: Any, hint: Any) -> Any:
    """The one reading of a value that its annotation allows, which jsonargparse then only has to check."""
    if isinstance(value, dict):
        return {name: _read(key, item, _item_hint(hint)) for name, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_read(key, item, _item_hint(hint)) for item in value)
    options, choices = alternatives(hint), _choices(hint)
    if isinstance(value, str):
        value = str(value) if value in choices else read_word(key, value, (*options, *map(type, choices)))
    if type(value) in {int, float} - set(options) and set(options) - {int, type(None)} == {str}:
        return str(value)  # `out=2024` from Python
    is_whole = isinstance(value, float) and value.is_integer()
    return int(value) if is_whole and int in options and not {float, Any} & set(options) else value  # `rounds: 1e3`


def _choices(hint: Any) -> list[Any]:
    return [choice for option in alternatives(hint) if get_origin(option) is Literal for choice in get_args(option)]


def _item_hint(hint: Any) -> Any:
    """What the items of a list, or the values of a mapping, may be."""
    containers = [option for option in alternatives(hint) if get_args(option) and get_origin(option) is not Literal]
    items = [get_args(each)[-1:] if _is_mapping(each) else get_args(each) for each in containers]
    hints = tuple(item for each in items for item in each if item is not ...)
    return Union[hints] if hints else Any  # noqa: UP007


def _is_mapping(hint: Any) -> bool:
    return isinstance(get_origin(hint), type) and issubclass(get_origin(hint), Mapping)


def _has_stray_text(value: Any, hint: Any) -> bool:
    """Whether a word is left where only a number or a truth value may stand. jsonargparse would read `0x10`."""
    if isinstance(value, list | tuple):
        return any(_has_stray_text(item, _item_hint(hint)) for item in value)
    return isinstance(value, str) and set(alternatives(hint)) <= {int, float, bool, type(None)}


def _from_python(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value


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
