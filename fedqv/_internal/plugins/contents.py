"""What any object holds, as a digest that is the same in every process and for every copy."""

import copy
import hashlib
import logging
import os
import random
import sys
from argparse import Namespace
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from enum import Enum
from functools import cached_property, partial
from pathlib import Path
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fedqv._internal.plugins.sources import is_defined_by_user

CONSTANTS = (str, bytes, int, float, complex, type(None), np.generic, Path)

_CONTAINERS = (dict, list, tuple, set, frozenset, deque, Namespace, SimpleNamespace, nn.Module, partial, MethodType)
# They belong to the process. fedqv seeds the generators itself.
_AMBIENT: list[Any] = [os.environ, sys.modules, torch.default_generator]
_AMBIENT += [getattr(draw, "__self__", None) for draw in (random.random, np.random.random)]


class _Unreadable(Exception):
    """A lock, an open file or the like is in the way."""


class Contents:
    """Looks into an object as pickle would.

    Args:
        thing: Anything.
        describe_code: What stands for a class or a function.
        labels: By id, what stands for the objects that are not to be looked into.

    Examples:
        >>> Contents({"a": np.ones(2)}).digest == Contents({"a": np.ones(2)}).digest != Contents({"a": 1}).digest
        True
    """

    def __init__(
        self,
        thing: Any,
        describe_code: Callable[[Any], str] = lambda code: code.__qualname__,
        labels: Mapping[int, str] | None = None,
    ) -> None:
        self._thing, self._describe_code, self._labels = thing, describe_code, labels or {}
        self._digests: dict[int, str] = {}
        self.objects: list[Any] = []
        """All that it holds but constants, in an order that repeats. Holding them keeps their ids from being reused."""
        self.unreadable: list[Any] = []
        """Those that cannot be pickled, such as a lock or a library's object with one. Their type stands for them."""
        self.digest = self._digest(thing, inside_a_librarys=False)

    @property
    def is_opaque(self) -> bool:
        """Whether the object itself is a resource, and no value."""
        return _is_ambient(self._thing) or any(each is self._thing for each in self.unreadable)

    def copy(self) -> Any:
        """A deep copy that shares whatever cannot be copied."""
        shared = [*self.unreadable, *(each for each in self.objects if _is_shared(each))]
        return copy.deepcopy(self._thing, {id(each): each for each in shared})

    def _digest(self, thing: Any, inside_a_librarys: bool) -> str:
        if isinstance(thing, Enum):
            return f"{type(thing).__qualname__}.{thing.name}"
        if isinstance(thing, CONSTANTS):
            return repr(thing)
        if known := self._labels.get(id(thing)) or self._digests.get(id(thing)):
            return known
        self.objects.append(thing)
        self._digests[id(thing)] = type(thing).__qualname__  # For a cycle, and if it turns out to be unreadable.
        try:
            pieces = "\0".join(self._pieces(thing, inside_a_librarys))
        except Exception as error:  # Pickling raises anything from TypeError to RecursionError.
            if inside_a_librarys:
                del self._digests[id(thing)]
                raise _Unreadable from error
            self.unreadable.append(thing)
        else:
            self._digests[id(thing)] = hashlib.sha256(pieces.encode(errors="backslashreplace")).hexdigest()
        return self._digests[id(thing)]

    def _pieces(self, thing: Any, inside_a_librarys: bool) -> Iterable[str]:
        if isinstance(thing, type | FunctionType):
            return [self._describe_code(thing)]
        if isinstance(thing, ModuleType):
            return [thing.__name__]
        if _is_ambient(thing):
            return [type(thing).__qualname__]
        if isinstance(thing, Tensor):
            numbers = thing.detach().cpu().to_dense().resolve_conj().contiguous().flatten().view(torch.uint8).numpy()
            return [f"{thing.dtype}{tuple(thing.shape)}", hashlib.sha256(numbers.data).hexdigest()]
        if type(thing) is np.ndarray and not thing.dtype.hasobject:
            return [f"{thing.dtype}{thing.shape}", hashlib.sha256(thing.tobytes()).hexdigest()]
        # A library's writer or progress bar holds times and addresses beside its lock, so it is left out whole.
        kind = type(thing)
        is_plain = isinstance(thing, _CONTAINERS) or is_defined_by_user(kind) or kind.__module__.startswith("fedqv.")
        return [self._digest(each, inside_a_librarys or not is_plain) for each in _members(thing)]


def _members(thing: Any) -> Iterable[Any]:
    kind = type(thing)
    if kind in (list, tuple):
        return [kind.__name__, *thing]
    if isinstance(thing, dict):
        beside = thing.default_factory if isinstance(thing, defaultdict) else getattr(thing, "__dict__", None)
        return [kind, beside, *(each for item in thing.items() for each in item)]
    if isinstance(thing, set | frozenset):
        return [kind, *sorted(thing, key=lambda each: Contents(each).digest)]
    if isinstance(thing, torch.jit.ScriptModule):
        return [thing.save_to_buffer()]
    if isinstance(thing, MethodType):
        return [thing.__func__, thing.__self__]
    if isinstance(thing, property | cached_property):
        return [thing.fget if isinstance(thing, property) else thing.func]
    if isinstance(thing, classmethod) or (callable(thing) and hasattr(thing, "__wrapped__")):
        return [thing.__wrapped__]
    if isinstance(thing, np.ufunc) or (isinstance(thing, BuiltinFunctionType) and thing.__self__ is None):
        return [thing.__name__]
    recipe = thing.__reduce_ex__(4)
    return (
        [recipe] if isinstance(recipe, str) else [list(each) if isinstance(each, Iterator) else each for each in recipe]
    )


def _is_ambient(thing: Any) -> bool:
    return isinstance(thing, logging.Logger) or any(thing is each for each in _AMBIENT)


def _is_shared(thing: Any) -> bool:
    return _is_ambient(thing) or isinstance(thing, ModuleType) or (isinstance(thing, Tensor) and not thing.is_leaf)
