"""Digests of users' classes and objects, so that changed code never finds an old run's numbers."""

import hashlib
import inspect
import pickle
import sys
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
from torch import Tensor

from fedqv.user_code.sources import is_users, user_modules

_CONSTANTS = (str, bytes, int, float, complex, type(None), np.generic, Path)


def is_built_in(cls: type) -> bool:
    return cls.__module__.startswith("fedqv.")


def code_digest(cls: type) -> str:
    """Covers the class's file, the user's files that it imports, and the code that is actually in memory.

    The last differs from the files when they were edited after the import, and is all there is in a notebook.
    """
    files = {file for ancestor in cls.__mro__ for file in user_modules(sys.modules.get(ancestor.__module__)).values()}
    own_file = getattr(sys.modules.get(cls.__module__), "__file__", None)
    if own_file and Path(own_file).is_file():  # Also when the class comes from an installed package.
        files.add(Path(own_file))
    sources = sorted(hashlib.sha256(file.read_bytes()).hexdigest() for file in files)
    return _digest(iter([*sources, *_describe(cls, {})]))


def state_digest(instance: Any) -> str:
    """Covers everything that the object holds."""
    return _digest(_describe(instance, {}))


def _digest(pieces: Iterator[str]) -> str:
    return hashlib.sha256("\0".join(pieces).encode(errors="backslashreplace")).hexdigest()[:16]


def _describe(thing: Any, seen: dict[int, Any]) -> Iterator[str]:
    """Text that is the same in every process for the same code and values."""
    if isinstance(thing, _CONSTANTS):
        yield repr(thing)
    elif isinstance(thing, Tensor | np.ndarray):
        array = thing.detach().cpu().double().numpy() if isinstance(thing, Tensor) else thing
        yield f"{array.shape}{hashlib.sha256(array.tobytes()).hexdigest()}"
    elif isinstance(thing, set | frozenset):
        yield from sorted(map(state_digest, thing))
    elif isinstance(thing, list | tuple):
        yield f"[{len(thing)}"
        for item in thing:
            yield from _describe(item, seen)
    elif id(thing) not in seen:
        seen[id(thing)] = thing  # Holding the object keeps its id from being reused.
        yield from _describe(_ingredients(thing), seen)


def _ingredients(thing: Any) -> Any:
    if isinstance(thing, Mapping):
        return list(thing.items())
    if isinstance(thing, ModuleType):
        return thing.__name__
    if isinstance(thing, CodeType):
        return [thing.co_code, thing.co_names, thing.co_consts]
    if isinstance(thing, type | FunctionType) and not is_users(sys.modules.get(thing.__module__)):
        return [thing.__qualname__, getattr(thing, "__wrapped__", None)]
    if isinstance(thing, type):
        members = {name: member for name, member in vars(thing).items() if _is_code_or_constant(member)}
        return [thing.__qualname__, thing.__bases__, members]
    if isinstance(thing, FunctionType):
        used = {name: thing.__globals__.get(name) for name in sorted(_names(thing.__code__))}
        used |= inspect.getclosurevars(thing).nonlocals
        fixed = {name: value for name, value in used.items() if _is_code_or_constant(value)}
        return [thing.__code__, thing.__defaults__, thing.__kwdefaults__, fixed]
    if isinstance(thing, MethodType | staticmethod | classmethod):
        return [thing.__func__, getattr(thing, "__self__", None)]
    if isinstance(thing, property):
        return thing.fget
    if isinstance(thing, partial):
        return [thing.func, thing.args, thing.keywords]
    if hasattr(thing, "__dict__"):
        return [type(thing), {name: value for name, value in vars(thing).items() if name != "_arguments"}]
    try:
        return pickle.dumps(thing)
    except (pickle.PicklingError, TypeError, AttributeError):
        return type(thing).__qualname__


def _is_code_or_constant(value: Any) -> bool:
    """Lists and dicts outside an instance are left out: they are often logs or caches that grow during a run."""
    return isinstance(value, (*_CONSTANTS, tuple, Tensor, type, FunctionType, staticmethod, classmethod, property))


def _names(code: CodeType) -> set[str]:
    inner = [_names(constant) for constant in code.co_consts if isinstance(constant, CodeType)]
    return set(code.co_names).union(*inner)
