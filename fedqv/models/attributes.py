"""What a model keeps outside its parameters and buffers, such as a counter or a generator of its own.

It is written as tensors and builtins, so that a checkpoint holds it and no code runs when that is read.
"""

import random
import sys
from argparse import Namespace
from collections import deque
from contextlib import suppress
from enum import Enum
from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from lightning import LightningModule
from torch import Tensor, nn

from fedqv._internal.plugins.sources import is_users
from fedqv.models.flat import same_values

Attributes = dict[str, Any]
_PLAIN = (bool, int, float, str, type(None))
_COLLECTIONS = {"list": list, "tuple": tuple, "deque": deque, "set": set}


class _Opaque(Exception):
    """The value holds a layer, a parameter, a function or a library's object."""


def attributes(model: nn.Module) -> Attributes:
    """A snapshot, by dotted name, of all the attributes that can be written down."""
    found, own = {}, set(map(id, (*model.parameters(), *model.buffers())))
    for path, module in model.named_modules():
        for name in sorted(vars(module).keys() - _of_the_libraries()):
            with suppress(_Opaque):
                found[f"{path}.{name}"] = _written(vars(module)[name], own)
    return found


def changed_attributes(now: Attributes, before: Attributes) -> Attributes:
    """Those of the first snapshot that the second lacks, or has with another value."""
    return {name: value for name, value in now.items() if name not in before or not _same(value, before[name])}


def restore_attributes(model: nn.Module, snapshot: Attributes, device: torch.device | str = "cpu") -> None:
    """Set those that differ. A tensor that takes no other's place goes to the device."""
    modules, present = dict(model.named_modules()), attributes(model)
    for key, written in changed_attributes(snapshot, present).items():
        path, _, name = key.rpartition(".")
        if path in modules and name not in _of_the_libraries() and (key in present or name not in vars(modules[path])):
            with suppress(_Opaque):
                vars(modules[path])[name] = _read(written, vars(modules[path]).get(name), device)


@cache
def _of_the_libraries() -> set[str]:
    return {*vars(LightningModule()), "_initializing", "_hparams", "_hparams_initial", "_hparams_name"}


def _written(value: Any, excluded: set[int]) -> Any:
    """A plain value as it is; any other as its kind and its content."""
    if type(value) in _PLAIN:
        return value
    if id(value) in excluded or isinstance(value, nn.Module | nn.Parameter):
        raise _Opaque
    inner = excluded | {id(value)} if isinstance(value, dict | list | deque) or hasattr(value, "__dict__") else excluded
    if type(value) is Tensor and not value.requires_grad and value.layout == torch.strided and not value.is_meta:
        return "tensor", value.to("cpu", copy=True)
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
        return "array" if isinstance(value, np.ndarray) else "number", torch.from_numpy(np.array(value, order="C"))
    if type(value) is random.Random:
        return "Random", value.getstate()
    if isinstance(value, np.random.Generator):
        return "Generator", _written(value.bit_generator.state, inner)
    if isinstance(value, np.random.RandomState):
        return "RandomState", _written(value.get_state(legacy=False), inner)
    if isinstance(value, torch.Generator):
        return "torch.Generator", value.get_state()
    if type(value) in _COLLECTIONS.values():
        items = sorted(value, key=repr) if isinstance(value, set) else value
        return type(value).__name__, [_written(item, inner) for item in items]
    if isinstance(value, dict):
        return "dict", [(_written(key, inner), _written(item, inner)) for key, item in value.items()]
    if _is_holder(value):
        return "object", _written(vars(value), inner)
    raise _Opaque


def _read(written: Any, present: Any, device: torch.device | str) -> Any:
    """Objects are changed in place, as others may refer to them."""
    if not isinstance(written, tuple):
        return written
    kind, content = written
    if kind == "tensor":
        return content.to(present.device if isinstance(present, Tensor) else device, copy=True)
    if kind in ("array", "number"):
        return content.numpy().copy()[() if kind == "number" else ...]
    if kind in _COLLECTIONS:
        olds = [*(present if type(present) in (list, tuple, deque) else ()), *[None] * len(content)]
        members = [_read(item, old, device) for item, old in zip(content, olds, strict=False)]
        return _refilled(present, _COLLECTIONS[kind], members)
    if kind == "dict":
        old = present if isinstance(present, dict) else {}
        keys = [_read(key, None, device) for key, _ in content]
        items = {key: _read(item, old.get(key), device) for key, (_, item) in zip(keys, content, strict=True)}
        return _refilled(present, dict, items)
    if kind == "object" and _is_holder(present):
        _read(content, vars(present), device)
        return present
    return _generator(kind, content, present)


def _refilled(present: Any, kind: type, items: Any) -> Any:
    if kind is tuple or not isinstance(present, kind):
        return kind(items)
    collection: Any = present
    collection.clear()
    (collection.update if kind in (dict, set) else collection.extend)(items)
    return collection


def _generator(kind: str, state: Any, present: Any) -> Any:
    if kind == "Random" and isinstance(present, random.Random):
        present.setstate(state)
    elif kind == "Generator" and isinstance(present, np.random.Generator):
        present.bit_generator.state = _read(state, None, "cpu")
    elif kind == "RandomState" and isinstance(present, np.random.RandomState):
        present.set_state(_read(state, None, "cpu"))
    elif kind == "torch.Generator" and isinstance(present, torch.Generator):
        present.set_state(state)
    else:
        raise _Opaque
    return present


def _is_holder(value: Any) -> bool:
    is_plain_object = type(value) in (Namespace, SimpleNamespace) or is_users(sys.modules.get(type(value).__module__))
    return is_plain_object and not isinstance(value, type | Enum) and hasattr(value, "__dict__")


def _same(first: Any, second: Any) -> bool:
    if isinstance(first, list | tuple) and isinstance(second, list | tuple):
        return len(first) == len(second) and all(map(_same, first, second))
    if isinstance(first, Tensor) and isinstance(second, Tensor):
        return same_values(first, second)
    return type(first) is type(second) and (first == second or (first != first and second != second))
