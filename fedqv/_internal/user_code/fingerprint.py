"""Digests of users' classes and objects, so that changed code never finds an old run's numbers.

They hold the user's source and values, and nothing that a new Python or a new fedqv would change.
"""

import hashlib
import inspect
import linecache
import pickle
import sys
from collections.abc import Iterator, Mapping
from functools import lru_cache, partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fedqv._internal.user_code.blame import is_library_file
from fedqv._internal.user_code.sources import is_users, user_modules

_CONSTANTS = (str, bytes, int, float, complex, type(None), np.generic, Path)
# What one version of Python puts into a class or writes differently from the next.
_PYTHONS_OWN = ("__doc__", "__firstlineno__", "__static_attributes__", "__annotate_func__", "__replace__")


def is_built_in(cls: type) -> bool:
    """Whether the class is fedqv's own."""
    return cls.__module__.startswith("fedqv.")


class Fingerprint:
    """Turns code and values into text that is the same in every process, and hashes that."""

    def code(self, cls: type) -> str:
        """Covers the class's file, the user's files that it imports, and the code that is actually in memory.

        The last differs from the files when they were edited after the import, and is all there is in a notebook.
        """
        modules = [sys.modules.get(ancestor.__module__) for ancestor in cls.__mro__]
        files = {file for module in modules for file in user_modules(module).values()}
        own_file = getattr(modules[0], "__file__", None)
        if own_file and Path(own_file).is_file():  # Also when the class comes from an installed package.
            files.add(Path(own_file))
        sources = sorted(hashlib.sha256(file.read_bytes()).hexdigest() for file in files)
        return _digest([*sources, *self._describe(cls, {})])

    def state(self, instance: Any) -> str:
        """Covers everything that the object holds."""
        return _digest(list(self._describe(instance, {})))

    def ingredients(self, thing: Any) -> Any:
        """Simpler things that together stand for this one."""
        if isinstance(thing, Mapping):
            return list(thing.items())
        if isinstance(thing, ModuleType):
            return thing.__name__
        if isinstance(thing, CodeType):
            return _source(thing) or _bytecode(thing)
        if isinstance(thing, type | FunctionType) and not is_users(sys.modules.get(thing.__module__)):
            return [thing.__qualname__, getattr(thing, "__wrapped__", None)]
        if isinstance(thing, type):
            members = {name: member for name, member in vars(thing).items() if name not in _PYTHONS_OWN}
            return [thing.__qualname__, thing.__bases__, {k: v for k, v in members.items() if _is_written(v)}]
        if isinstance(thing, FunctionType):
            function = inspect.unwrap(thing, stop=lambda each: not _is_a_librarys(each))
            if not isinstance(function, FunctionType) or _is_a_librarys(function):
                return thing.__qualname__
            return [function.__code__, function.__defaults__, function.__kwdefaults__, fixed_values(function)]
        if isinstance(thing, MethodType | staticmethod | classmethod):
            return [thing.__func__, getattr(thing, "__self__", None)]
        if isinstance(thing, property):
            return thing.fget
        if isinstance(thing, partial):
            return [thing.func, thing.args, thing.keywords]
        if isinstance(thing, torch.jit.ScriptModule):
            return thing.save_to_buffer()
        if hasattr(thing, "__dict__"):
            return [type(thing), {name: value for name, value in vars(thing).items() if name != "_arguments"}]
        try:
            return pickle.dumps(thing, protocol=4)
        except (pickle.PicklingError, TypeError, AttributeError, RuntimeError):
            return type(thing).__qualname__

    def _describe(self, thing: Any, seen: dict[int, Any]) -> Iterator[str]:
        if isinstance(thing, _CONSTANTS):
            yield repr(thing)
        elif isinstance(thing, Tensor | np.ndarray):
            array = _numbers(thing) if isinstance(thing, Tensor) else thing
            yield f"{array.shape}{hashlib.sha256(array.tobytes()).hexdigest()}"
        elif isinstance(thing, set | frozenset):
            yield from sorted(map(self.state, thing))
        elif isinstance(thing, list | tuple):
            yield f"[{len(thing)}"
            for item in thing:
                yield from self._describe(item, seen)
        elif id(thing) not in seen:
            seen[id(thing)] = thing  # Holding the object keeps its id from being reused.
            yield from self._describe(self.ingredients(thing), seen)


FINGERPRINT = Fingerprint()
code_digest, state_digest = FINGERPRINT.code, FINGERPRINT.state


def is_code_or_constant(value: Any) -> bool:
    """Lists and dicts outside an instance are left out: they are often logs or caches that grow during a run."""
    return isinstance(value, (*_CONSTANTS, tuple, Tensor, type, FunctionType, staticmethod, classmethod, property))


def fixed_values(function: FunctionType) -> dict[str, Any]:
    """The code and the constants that a function takes from its module and its closure."""
    used = {name: function.__globals__.get(name) for name in sorted(_names(function.__code__))}
    used |= inspect.getclosurevars(function).nonlocals
    return {name: value for name, value in used.items() if is_code_or_constant(value)}


def _numbers(tensor: Tensor) -> np.ndarray:
    dense = tensor.detach().cpu().to_dense()
    return dense.to(torch.complex128 if dense.is_complex() else torch.float64).numpy()


def _digest(pieces: list[str]) -> str:
    return hashlib.sha256("\0".join(pieces).encode(errors="backslashreplace")).hexdigest()[:16]


def _is_a_librarys(function: Any) -> bool:
    code = getattr(function, "__code__", None)
    return code is not None and is_library_file(code.co_filename)


def _is_written(member: Any) -> bool:
    """Not the methods that `dataclass` generates."""
    code = getattr(inspect.unwrap(member), "__code__", None) if isinstance(member, FunctionType) else None
    return is_code_or_constant(member) and not (code and code.co_qualname.startswith("__create_fn__"))


def _source(code: CodeType) -> str | None:
    """A function's text, if its file or its notebook's cell still compiles to this code."""
    linecache.checkcache(code.co_filename)
    lines = linecache.getlines(code.co_filename)
    compiled = _functions_in("".join(lines)).get(code.co_firstlineno, [])
    return "".join(inspect.getblock(lines[code.co_firstlineno - 1 :])) if _bytecode(code) in compiled else None


@lru_cache(64)
def _functions_in(source: str) -> dict[int, list[Any]]:
    found: dict[int, list[Any]] = {}
    try:
        waiting = [compile(source, "", "exec", dont_inherit=True)]
    except (SyntaxError, ValueError):
        return found
    while waiting:
        code = waiting.pop()
        found.setdefault(code.co_firstlineno, []).append(_bytecode(code))
        waiting += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    return found


def _bytecode(code: CodeType) -> list[Any]:
    return [code.co_code, code.co_names, [_bytecode(c) if isinstance(c, CodeType) else c for c in code.co_consts]]


def _names(code: CodeType) -> set[str]:
    inner = [_names(constant) for constant in code.co_consts if isinstance(constant, CodeType)]
    return set(code.co_names).union(*inner)
