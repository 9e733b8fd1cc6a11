"""Copying a model so that the copy trains as the original would."""

import copy
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from types import BuiltinMethodType, CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

Thing = TypeVar("Thing")
_CONTAINERS = (list, tuple, set, frozenset, dict, partial, MethodType)
_CONSTANTS = (bool, int, float, complex, str, bytes, type(None), type, ModuleType)


def duplicate(thing: Thing) -> Thing:
    """A deep copy that also has the gradient hooks, and whose lambdas and closures use the copy's own layers.

    >>> model = nn.Linear(1, 1)
    >>> model.own_bias = lambda: model.bias
    >>> twin = duplicate(model)
    >>> twin.own_bias() is twin.bias
    True
    """
    return _Copier(thing).copy()


def has_closures(thing: Any) -> bool:
    """Whether it holds a function that uses one of its parts, which a plain deep copy would share."""
    copier = _Copier(thing)
    return any(isinstance(part, FunctionType) and copier.reaches(part, set()) for part in copier.owned.values())


class _Copier:
    def __init__(self, thing: Any) -> None:
        self.thing = thing
        self.owned = {id(part): part for part in _parts(thing, set())}
        self.memo: dict[int, Any] = {}
        self.unfinished: list[tuple[FunctionType, FunctionType]] = []

    def copy(self) -> Any:
        for part in self.owned.values():
            self._prepare(part)
        twin = copy.deepcopy(self.thing, self.memo)
        while self.unfinished:
            self._finish(*self.unfinished.pop())
        for part in self.owned.values():
            if isinstance(part, Tensor) and part.is_leaf and id(part) in self.memo:
                self._equip(part, self.memo[id(part)])
        return twin

    def _prepare(self, part: Any) -> None:
        """Put in the memo what `deepcopy` would refuse, share or get wrong."""
        if id(part) in self.memo:
            return
        if isinstance(part, Tensor) and not part.is_leaf:  # Left by `weight_norm`, pruning or a forward pass.
            self.memo[id(part)] = part.detach().clone()
        elif isinstance(part, torch.jit.ScriptModule):
            with torch.no_grad():  # Or its parameters would be computed from the original's.
                twin = copy.deepcopy(part, self.memo)
            self.memo |= dict(zip(map(id, part.modules()), twin.modules(), strict=False))
            for old, new in zip(part.parameters(), twin.parameters(), strict=True):
                self.memo[id(old)] = new.requires_grad_(old.requires_grad)
        elif isinstance(part, FunctionType) and self.reaches(part, set()):
            self._begin(part)
        elif isinstance(part, BuiltinMethodType) and isinstance(part.__self__, Tensor) and self.reaches(part, set()):
            self.memo[id(part)] = getattr(copy.deepcopy(part.__self__, self.memo), part.__name__)

    def reaches(self, value: Any, seen: set[int]) -> bool:
        """Whether it leads to a part of the original. Anything else that a function uses stays shared."""
        if id(value) in seen:
            return False
        seen.add(id(value))
        if isinstance(value, FunctionType):
            return any(self.reaches(each, seen) for each in _captured(value))
        if isinstance(value, BuiltinMethodType):
            return id(value.__self__) in self.owned
        if id(value) in self.owned and not isinstance(value, tuple):
            return True
        return isinstance(value, _CONTAINERS) and any(self.reaches(each, seen) for each in _inside(value))

    def _begin(self, function: FunctionType) -> None:
        cells = [
            CellType() if any(self.reaches(value, set()) for value in _content(cell)) else cell
            for cell in function.__closure__ or ()
        ]
        rebinds_globals = any(id(value) in self.owned for value in _global_parts(function).values())
        scope = _Scope(function.__globals__) if rebinds_globals else function.__globals__
        self.memo[id(function)] = twin = FunctionType(function.__code__, scope, closure=tuple(cells))
        self.unfinished.append((function, twin))

    def _finish(self, function: FunctionType, twin: FunctionType) -> None:
        for old, new in zip(function.__closure__ or (), twin.__closure__ or (), strict=True):
            if new is not old:
                new.cell_contents = self._rebound(old.cell_contents)
        twin.__defaults__ = tuple(map(self._rebound, function.__defaults__ or ()))
        twin.__kwdefaults__ = {name: self._rebound(value) for name, value in (function.__kwdefaults__ or {}).items()}
        vars(twin).update(vars(function))
        for name, value in _global_parts(function).items():
            if id(value) in self.owned:
                twin.__globals__[name] = self._rebound(value)

    def _rebound(self, value: Any) -> Any:
        if not self.reaches(value, set()):
            return value
        for part in _parts(value, set(self.owned)):
            self._prepare(part)
        return copy.deepcopy(value, self.memo)

    def _equip(self, tensor: Tensor, twin: Tensor) -> None:
        vars(twin).update({name: copy.deepcopy(value, self.memo) for name, value in vars(tensor).items()})
        registers = twin.register_hook, twin.register_post_accumulate_grad_hook
        for hooks, register in zip(_hooks(tensor), registers, strict=True):
            for hook in hooks if twin.requires_grad else ():
                register(copy.deepcopy(hook, self.memo))


class _Scope(dict[str, Any]):
    """A module's globals as they are at any time, except for the names that are set here."""

    def __init__(self, outer: dict[str, Any]) -> None:
        super().__init__({name: outer[name] for name in ("__name__", "__builtins__") if name in outer})
        self.outer = outer

    def __missing__(self, name: str) -> Any:
        return self.outer[name]


def _parts(thing: Any, seen: set[int]) -> Iterator[Any]:
    """It, and all that it holds."""
    waiting = [thing]
    while waiting:
        part = waiting.pop()
        if not isinstance(part, _CONSTANTS) and id(part) not in seen:
            seen.add(id(part))
            yield part
            waiting.extend(_inside(part))


def _inside(thing: Any) -> Iterable[Any]:
    if isinstance(thing, dict):
        return [*thing, *thing.values()]
    if isinstance(thing, list | tuple | set | frozenset):
        return thing
    if isinstance(thing, partial):
        return [thing.func, *thing.args, *thing.keywords.values()]
    if isinstance(thing, MethodType):
        return [thing.__self__]
    if isinstance(thing, Tensor):
        return [*vars(thing).values(), *(hook for hooks in _hooks(thing) for hook in hooks)]
    if isinstance(thing, torch.jit.ScriptModule):
        return list(thing.parameters())
    copies_itself = hasattr(type(thing), "__deepcopy__") and not isinstance(thing, nn.Module)
    return () if copies_itself or isinstance(thing, FunctionType) else getattr(thing, "__dict__", {}).values()


def _hooks(tensor: Tensor) -> list[list[Any]]:
    return [list((hooks or {}).values()) for hooks in (tensor._backward_hooks, tensor._post_accumulate_grad_hooks)]


def _captured(function: FunctionType) -> list[Any]:
    enclosed = [value for cell in function.__closure__ or () for value in _content(cell)]
    defaults = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
    return [*enclosed, *defaults, *_global_parts(function).values()]


def _content(cell: CellType) -> list[Any]:
    with suppress(ValueError):  # Its variable has not been set.
        return [cell.cell_contents]
    return []


def _global_parts(function: FunctionType) -> dict[str, Any]:
    """The layers and tensors that it names as globals, as a script's functions do."""
    found = {name: function.__globals__.get(name) for name in _names(function.__code__)}
    return {name: value for name, value in found.items() if isinstance(value, nn.Module | Tensor)}


def _names(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_names(each) for each in code.co_consts if isinstance(each, CodeType)))
