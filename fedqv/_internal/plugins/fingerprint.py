"""Digests of users' classes and objects, so that changed code never finds an old run's numbers.

They hold the user's source and values, and nothing that a new Python or a new fedqv would change.
"""

import hashlib
import inspect
import pickle
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fedqv._internal.plugins.contents import CONSTANTS, Contents
from fedqv._internal.plugins.functions import bytecode_of, is_generated, names_in, source_of
from fedqv._internal.plugins.libraries import editable_version, is_library_file
from fedqv._internal.plugins.literals import is_as_written
from fedqv._internal.plugins.rewinding import rewound
from fedqv._internal.plugins.sources import imported_names, is_users, user_modules
from fedqv._internal.plugins.surroundings import UNSET, Surroundings, Variable

# What one version of Python puts into a class or writes differently from the next.
_PYTHONS_OWN = ("__doc__", "__firstlineno__", "__static_attributes__", "__annotate_func__", "__replace__")


def is_built_in(cls: type) -> bool:
    """Whether the class is fedqv's own."""
    return cls.__module__.startswith("fedqv.")


class Fingerprint:
    """Turns code and values into text that is the same in every process, and hashes that."""

    def __init__(self) -> None:
        self._remembered: dict[tuple[str, int], tuple[Any, str]] | None = None

    def code(self, cls: type) -> str:
        """Covers the class's file, the user's files that it imports, the code in memory, and the values that it reads.

        The code in memory differs from the files when they were edited after the import, and is all a notebook has.
        """
        return self._once(self._code, cls)

    def state(self, instance: Any) -> str:
        """Covers everything that the object holds."""
        return self._once(self._state, instance)

    @contextmanager
    def remembering(self) -> Iterator[None]:
        """Meanwhile each class and object keeps its first digest, so that a grid pays for it once."""
        outer, self._remembered = self._remembered, {}
        try:
            yield
        finally:
            self._remembered = outer

    def ingredients(self, thing: Any) -> Any:
        """Simpler things that together stand for this one."""
        if isinstance(thing, Mapping):
            return list(thing.items())
        if isinstance(thing, ModuleType):
            return thing.__name__
        if isinstance(thing, CodeType):
            return source_of(thing) or bytecode_of(thing)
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

    def _once(self, method: Callable[[Any], str], thing: Any) -> str:
        known = {} if self._remembered is None else self._remembered
        if (key := (method.__name__, id(thing))) not in known:
            with rewound():
                known[key] = thing, method(thing)
        return known[key][1]

    def _code(self, cls: type) -> str:
        files, seen = _files_behind(cls), dict[int, Any]()
        sources = sorted(hashlib.sha256(file.read_bytes()).hexdigest() for file in files)
        packages = {name.partition(".")[0] for file in files for name in imported_names(file, "")}
        libraries = sorted(filter(None, map(editable_version, packages | {cls.__module__.partition(".")[0]})))
        return _digest([*sources, *self._describe(cls, seen), *self._readings(cls, seen, files), *libraries])

    def _state(self, instance: Any) -> str:
        seen: dict[int, Any] = {}
        return _digest(
            [*self._describe(instance, seen), *self._readings(instance, seen, _files_behind(type(instance)))]
        )

    def _plain(self, thing: Any) -> str:
        return _digest(list(self._describe(thing, {})))

    def _readings(self, thing: Any, seen: dict[int, Any], files: Collection[Path]) -> list[str]:
        """The values that its code reads, and that are in neither its description nor its files."""
        described = {*seen, *(id(inspect.unwrap(each)) for each in seen.values() if isinstance(each, FunctionType))}
        read = [each for each in Surroundings(thing).variables if each.is_read]
        uncovered = [each for each in read if not _is_covered(each, described, files)]
        return sorted({f"{each.label}={Contents(each.get(), self._plain).digest}" for each in uncovered})

    def _describe(self, thing: Any, seen: dict[int, Any]) -> Iterator[str]:
        if isinstance(thing, CONSTANTS):
            yield repr(thing)
        elif isinstance(thing, Tensor | np.ndarray):
            array = _numbers(thing) if isinstance(thing, Tensor) else thing
            yield f"{array.shape}{hashlib.sha256(array.tobytes()).hexdigest()}"
            if unusual := _unusual_training(thing):
                yield from self._describe(unusual, seen)
        elif isinstance(thing, set | frozenset):
            yield from sorted(map(self._plain, thing))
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
    """What is part of the description of the code that uses it. Other values count only where they are read."""
    return isinstance(value, (*CONSTANTS, tuple, Tensor, type, FunctionType, staticmethod, classmethod, property))


def fixed_values(function: FunctionType) -> dict[str, Any]:
    """The code and the constants that a function takes from its module and its closure."""
    used = {name: function.__globals__.get(name) for name in sorted(names_in(function.__code__))}
    used |= inspect.getclosurevars(function).nonlocals
    return {name: value for name, value in used.items() if is_code_or_constant(value)}


def _files_behind(cls: type) -> set[Path]:
    modules = [sys.modules.get(ancestor.__module__) for ancestor in cls.__mro__]
    files = {file for module in modules for file in user_modules(module).values()}
    own_file = getattr(modules[0], "__file__", None)  # Also when the class comes from an installed package.
    return files | ({Path(own_file)} if own_file and Path(own_file).is_file() else set())


def _is_covered(variable: Variable, described: Collection[int], files: Collection[Path]) -> bool:
    """Whether the digest tells its value already. Adding that again would rename the runs of earlier releases."""
    value = variable.get()
    if value is UNSET or (isinstance(value, dict | list | set) and not value):
        return True
    is_described = id(variable.user) in described and not variable.within
    if isinstance(variable.holder, FunctionType) or (is_described and is_code_or_constant(value)):
        return True
    if callable(value) and getattr(value, "__name__", None) == variable.label.rpartition(".")[2]:
        home = sys.modules.get(getattr(value, "__module__", None) or "")
        if not is_users(home) or Path(getattr(home, "__file__", "")) in files:
            return True
    return any(is_as_written(each.holder, each.key, files) for each in variable.route)


def _unusual_training(tensor: Any) -> list[Any]:
    """Its gradient hooks, and whether it is a frozen parameter."""
    kinds = ("_backward_hooks", "_post_accumulate_grad_hooks")
    hooks = [hook for kind in kinds for hook in (getattr(tensor, kind, None) or {}).values()]
    return hooks + ["frozen"] * (isinstance(tensor, nn.Parameter) and not tensor.requires_grad)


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
    return is_code_or_constant(member) and not (code and is_generated(code))
