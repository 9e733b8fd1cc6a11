"""What a checkpoint of an earlier release, which held nothing but `state_dict`, may have left out."""

import dataclasses
import inspect
from collections.abc import Iterable
from types import CodeType, FunctionType
from typing import Any

from fedqv._internal.plugins.contents import CONSTANTS, Contents
from fedqv._internal.plugins.functions import names_in
from fedqv._internal.plugins.surroundings import Variable, is_code
from fedqv._internal.plugins.usage import usage_of

_BEFORE_ROUND_1 = ("__init__", "__post_init__", "check", "use_normalisation")


def unsaved_state(plugins: Iterable[Any], variables: Iterable[Variable]) -> list[str]:
    """The attributes and module-level values that may change in a run. Where that is unclear, they do."""
    attributes = [f"{type(each).__name__}.{name}" for each in plugins for name in _unsaved_attributes(each)]
    return attributes + [variable.label for variable in variables if _may_be_written(variable)]


def _unsaved_attributes(plugin: Any) -> list[str]:
    methods = [
        (name, inspect.unwrap(member).__code__, cls.__module__.startswith(("fedqv.", "lightning.")))
        for cls in type(plugin).__mro__
        for name, member in vars(cls).items()
        if isinstance(member, FunctionType)
    ]
    restored = {each for name, code, _ in methods if name == "load_state_dict" for each in names_in(code)}
    usages = [usage_of(code) for name, code, is_ours in methods if not is_ours and name not in _BEFORE_ROUND_1]
    written = {name for usage in usages for name in usage.written_attributes}
    mutable = {name for name, value in vars(plugin).items() if not _is_fixed(value)}
    return sorted({name for usage in usages for name in usage.read_attributes} & (written | mutable) - restored)


def _is_fixed(value: Any) -> bool:
    if isinstance(value, (*CONSTANTS, tuple)) or is_code(value) or Contents(value).is_opaque:
        return True
    if dataclasses.is_dataclass(value):
        return value.__dataclass_params__.frozen  # type: ignore[union-attr]
    return hasattr(value, "state_dict") and not value.state_dict()


def _may_be_written(variable: Variable) -> bool:
    if isinstance(value := variable.get(), dict | list | set) and not value:
        return True
    code: CodeType | None = getattr(variable.user, "__code__", None)
    return code is not None and variable.route[-1].label in usage_of(code).written
