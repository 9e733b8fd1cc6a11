"""Copying a model so that the copy trains as the original would."""

import copy
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from operator import is_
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
    return _Copier().copy(thing)


def has_closures(thing: Any) -> bool:
    """Whether it holds a function that uses one of its parts, which a plain deep copy would share."""
    copier = _Copier()
    copier.copy(thing)
    return bool(copier.functions)


class _Copier:
    """`deepcopy` shares functions, so afterwards those that lead back to the original are replaced in the copy."""

    def __init__(self) -> None:
        self.memo: dict[int, Any] = {}
        self.functions: dict[int, FunctionType] = {}
        self.visited: dict[int, Any] = {}

    def copy(self, thing: Any) -> Any:
        parts = list(_parts(thing, self.visited))  # So what the copy shares with the original is left alone.
        for part in parts:
            if id(part) not in self.memo:
                self._prepare(part)
        twin = copy.deepcopy(thing, self.memo)
        for part in parts:
            if isinstance(part, Tensor) and part.is_leaf and id(part) in self.memo:
                self._equip(part, self.memo[id(part)])
        return self._rewired(twin)

    def _prepare(self, part: Any) -> None:
        """Put in the memo what `deepcopy` would refuse or get wrong."""
        if isinstance(part, Tensor) and not part.is_leaf:  # Left by `weight_norm`, pruning or a forward pass.
            self.memo[id(part)] = part.detach().clone()
        elif isinstance(part, torch.jit.ScriptModule):
            with torch.no_grad():  # Or its parameters would be computed from the original's.
                twin = copy.deepcopy(part, self.memo)
            self.memo |= dict(zip(map(id, part.modules()), twin.modules(), strict=False))
            for old, new in zip(part.parameters(), twin.parameters(), strict=True):
                self.memo[id(old)] = new.requires_grad_(old.requires_grad)

    def _equip(self, tensor: Tensor, twin: Tensor) -> None:
        vars(twin).update({name: self.copy(value) for name, value in vars(tensor).items()})
        registers = twin.register_hook, twin.register_post_accumulate_grad_hook
        for hooks, register in zip(_hooks(tensor), registers, strict=True):
            for hook in hooks if twin.requires_grad else ():
                register(self.copy(hook))

    def _rewired(self, value: Any) -> Any:
        """A part of the copy, with the functions in it replaced."""
        if isinstance(value, FunctionType):
            return self._function(value) if self._reaches(value, set()) else value
        if isinstance(value, BuiltinMethodType):
            return getattr(self.copy(value.__self__), value.__name__) if self._reaches(value, set()) else value
        if isinstance(value, MethodType):
            function = self._rewired(value.__func__)
            return value if function is value.__func__ else MethodType(function, value.__self__)
        if type(value) is tuple:
            items = tuple(map(self._rewired, value))
            return value if all(map(is_, items, value)) else items
        if isinstance(value, _CONSTANTS) or id(value) in self.visited or _copies_itself(value):
            return value
        self.visited[id(value)] = value
        if isinstance(value, partial):
            state = self._rewired(value.func), self._rewired(value.args), self._rewired(value.keywords), vars(value)
            value.__setstate__(state)  # type: ignore[attr-defined]
        holder: Any = value if isinstance(value, dict | list) else getattr(value, "__dict__", {})
        for key, item in list(enumerate(holder) if isinstance(holder, list) else holder.items()):
            if (new := self._rewired(item)) is not item:
                holder[key] = new
        return value

    def _reaches(self, value: Any, seen: set[int]) -> bool:
        """Whether it leads to something that was copied. Anything else that a function uses stays shared."""
        if id(value) in seen:
            return False
        seen.add(id(value))
        if isinstance(value, FunctionType):
            return any(self._reaches(each, seen) for each in _captured(value))
        if isinstance(value, BuiltinMethodType):
            return id(value.__self__) in self.memo
        inside = _inside(value) if isinstance(value, _CONTAINERS) else ()
        return id(value) in self.memo or any(self._reaches(each, seen) for each in inside)

    def _function(self, function: FunctionType) -> FunctionType:
        if id(function) in self.functions:
            return self.functions[id(function)]
        old = function.__closure__ or ()
        cells = tuple(CellType() if self._reaches(_content(cell), set()) else cell for cell in old)
        named = {name: value for name, value in _global_parts(function).items() if id(value) in self.memo}
        scope = _Scope(function.__globals__) if named else function.__globals__
        self.functions[id(function)] = twin = FunctionType(function.__code__, scope, closure=cells)
        for shared, cell in zip(old, cells, strict=True):
            if cell is not shared:
                cell.cell_contents = self.copy(shared.cell_contents)
        scope.update({name: self.memo[id(value)] for name, value in named.items()})
        twin.__defaults__ = tuple(map(self._rebound, function.__defaults__ or ()))
        twin.__kwdefaults__ = {name: self._rebound(value) for name, value in (function.__kwdefaults__ or {}).items()}
        vars(twin).update(vars(function))
        return twin

    def _rebound(self, value: Any) -> Any:
        return self.copy(value) if self._reaches(value, set()) else value


class _Scope(dict[str, Any]):
    """A module's globals as they are at any time, except for the names that are set here."""

    def __init__(self, outer: dict[str, Any]) -> None:
        super().__init__({name: outer[name] for name in ("__name__", "__builtins__") if name in outer})
        self.outer = outer

    def __missing__(self, name: str) -> Any:
        return self.outer[name]


def _parts(thing: Any, seen: dict[int, Any]) -> Iterator[Any]:
    """It and all that it holds, unless seen before."""
    waiting = [thing]
    while waiting:
        part = waiting.pop()
        if not isinstance(part, _CONSTANTS) and id(part) not in seen:
            seen[id(part)] = part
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
    return () if _copies_itself(thing) or isinstance(thing, FunctionType) else getattr(thing, "__dict__", {}).values()


def _copies_itself(thing: Any) -> bool:
    return hasattr(type(thing), "__deepcopy__") and not isinstance(thing, nn.Module)


def _hooks(tensor: Tensor) -> list[list[Any]]:
    return [list((hooks or {}).values()) for hooks in (tensor._backward_hooks, tensor._post_accumulate_grad_hooks)]


def _captured(function: FunctionType) -> list[Any]:
    enclosed = map(_content, function.__closure__ or ())
    defaults = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
    return [*enclosed, *defaults, *_global_parts(function).values()]


def _content(cell: CellType) -> Any:
    with suppress(ValueError):  # Its variable has not been set.
        return cell.cell_contents
    return None


def _global_parts(function: FunctionType) -> dict[str, Any]:
    """The layers and tensors that it names as globals, as a script's functions do."""
    found = {name: function.__globals__.get(name) for name in _names(function.__code__)}
    return {name: value for name, value in found.items() if isinstance(value, nn.Module | Tensor)}


def _names(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_names(each) for each in code.co_consts if isinstance(each, CodeType)))
