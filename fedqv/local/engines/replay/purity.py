"""Showing from a model's code that its forward pass reads nothing but its input and the model.

Only what is listed here is accepted, so code that does anything unforeseen is never replayed. What the accepted code
does with tensors, and whether it changes the model's own lists and dicts, is for a recording to show.
"""

import builtins
import dis
import inspect
import math
import weakref
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import is_dataclass
from enum import Enum
from functools import partial
from itertools import takewhile
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import torch
from lightning import LightningModule
from torch import Tensor, nn

from fedqv._internal.plugins.blame import is_library_file
from fedqv.local.engines.replay.tracing import Untraceable, obstacle_from

_STOCK = ("torch.nn.", "torchvision.models.", "torchvision.ops.", "fedqv.models.")
_BASES = {*LightningModule.__mro__}
_OPERATOR_MODULES = {"math", "_operator", "torch.functional", "torch.nn.functional"}
_OPERATOR_MODULES |= {f"torch._C._{name}" for name in ("nn", "fft", "linalg", "special")}
_BUILTINS = {abs, all, any, bool, dict, divmod, enumerate, float, int, isinstance, iter, len, list, map, max, min, next}
_BUILTINS |= {pow, range, reversed, round, slice, sorted, sum, super, tuple, zip}
_IMMUTABLE = (bool, int, float, complex, str, type(None), range, slice, np.generic, Enum)
_OF_TORCH = (torch.dtype, torch.device, torch.memory_format)
_EFFECTS = {
    "STORE_ATTR": "sets the attribute",
    "DELETE_ATTR": "deletes the attribute",
    "STORE_GLOBAL": "sets the global",
    "DELETE_GLOBAL": "deletes the global",
    "IMPORT_NAME": "imports",
}
_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR")
_NOT_IN_A_STEP = {"__init__", "__new__", "__post_init__", "__repr__", "extra_repr", "reset_parameters"}
_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
_INTERNALS = set(vars(nn.Module())) - {"_compiled_call_impl"}


def impurity(model: nn.Module) -> str | None:
    """What may make the forward pass depend on more than the input and the model, to follow "as".

    >>> impurity(nn.Sequential(nn.Linear(2, 2), nn.ReLU())) is None
    True
    """
    if any(isinstance(module, torch.jit.ScriptModule) for module in model.modules()):
        return "the model is TorchScript"
    return obstacle_from(_Proof(model).complete)


def is_stock(cls: type) -> bool:
    """Whether it is one of the layers and networks of torch, torchvision or fedqv."""
    return cls.__module__.startswith(_STOCK) or cls in _BASES


class _Proof:
    """Follows attributes by name alone: what any code reads as `.gate` is checked on every object that has one."""

    def __init__(self, model: nn.Module) -> None:
        self.modules = list(model.modules())
        self.holders: list[Any] = list(self.modules)
        self.buffers = {name.rpartition(".")[2] for name, _ in model.named_buffers()}  # For `self.count += 1`.
        self.names = {"forward"}
        self.seen: dict[int, Any] = {}

    def complete(self) -> None:
        self._refuse_unseen_code()
        progress = None
        while progress != (progress := (len(self.names), len(self.holders))):
            for cls in dict.fromkeys(cls for holder in self.holders for cls in type(holder).__mro__):
                self._check_class(cls)
            for holder in list(self.holders):
                self._check_attributes(holder)

    def _refuse_unseen_code(self) -> None:
        tensors = [each for module in self.modules for each in vars(module).values() if isinstance(each, Tensor)]
        tensors += [*self.modules[0].parameters(), *self.modules[0].buffers()]
        if (
            any(getattr(module, hooks) for module in self.modules for hooks in _HOOKS)
            or any(getattr(nn.modules.module, f"_global{hooks}") for hooks in _HOOKS)
            or any(tensor._backward_hooks or tensor._post_accumulate_grad_hooks for tensor in tensors)
        ):
            raise Untraceable("the model has hooks")
        if any(type(tensor) not in (Tensor, nn.Parameter) for tensor in tensors):
            raise Untraceable("the model holds a subclass of Tensor")

    def _check_class(self, cls: type) -> None:
        for name, member in vars(cls).items():
            is_code = isinstance(member, FunctionType | staticmethod | classmethod | property)
            if name in _NOT_IN_A_STEP or (is_stock(cls) and not is_patch(member)):
                continue
            if name in ("train", "eval"):
                raise Untraceable(f"{cls.__name__} has its own {name}()")
            if is_code and (name in self.names or self._runs_unasked(cls, name, member)):
                self._check_code(member, f"{cls.__name__}.{name}")
            elif name in self.names and name not in getattr(cls, "__dataclass_fields__", ()):
                raise Untraceable(f"the model reads the class attribute {cls.__name__}.{name}, which may change")

    def _runs_unasked(self, cls: type, name: str, member: Any) -> bool:
        """Whether Python or a stock layer may call it, although no code that is checked here names it."""
        if not issubclass(cls, nn.Module) and not any(isinstance(module, cls) for module in self.modules):
            return name.startswith("__get")
        layers = [base for m in self.modules if isinstance(m, cls) for base in type(m).__mro__ if is_stock(base)]
        overrides = any(name in vars(base) for base in layers if base not in _BASES) or name.endswith("_call_impl")
        return overrides or name.startswith("__") or isinstance(member, property)

    def _check_attributes(self, holder: Any) -> None:
        is_module = isinstance(holder, nn.Module)
        read_by_stock_code = any(is_stock(cls) and cls not in _BASES for cls in type(holder).__mro__)
        for name, value in vars(holder).items():
            if name in _INTERNALS:
                continue
            if is_module and name in ("train", "eval"):
                raise Untraceable(f"{type(holder).__name__} has its own {name}()")
            if read_by_stock_code or name in self.names or name.endswith("_call_impl"):
                self._check_own(value, f"{type(holder).__name__}.{name}", watched=is_module)

    def _check_own(self, value: Any, where: str, watched: bool = False) -> None:
        """A value of which an engine has its own copy. A recording sees changes to those that are `watched`."""
        if isinstance(value, _IMMUTABLE) or (watched and isinstance(value, Tensor)) or _among(value, self.modules):
            return
        if isinstance(value, tuple) or (watched and type(value) in (list, dict)):
            for item in value.values() if isinstance(value, dict) else value:
                self._check_own(item, where, watched)
        elif isinstance(value, weakref.ref):  # Recurrent layers keep these to their weights.
            self._check_own(value(), where, watched)
        elif isinstance(value, partial):
            self._check_own((value.func, *value.args, *value.keywords.values()), where)
        elif isinstance(value, MethodType):
            self._check_own((value.__self__, value.__func__), where)
        elif _is_record(value):
            self.holders += [] if _among(value, self.holders) else [value]
        elif not self._is_fixed(value):
            raise Untraceable(f"the model reads {where}, a {type(value).__name__} whose state a replay would freeze")

    def _is_fixed(self, value: Any) -> bool:
        """Whether it is code that keeps to these rules. A replay does not notice if its name is bound to other code."""
        if isinstance(value, _OF_TORCH) or _among(value, _BUILTINS) or _is_operator(value):
            return True
        if isinstance(value, type):
            is_ours = (is_stock(value) and issubclass(value, nn.Module)) or value in (Tensor, torch.Size)
            is_error = issubclass(value, Exception) and value.__module__ == "builtins"
            return is_ours or is_error or any(isinstance(module, value) for module in self.modules)
        if isinstance(value, FunctionType) and not is_library_file(value.__code__.co_filename):
            self._check_code(value, value.__qualname__.rpartition("<locals>.")[2])
            return True
        return isinstance(value, FunctionType) and value.__globals__.get("__name__", "").startswith(
            "torchvision.models."
        )

    def _check_code(self, member: Any, where: str) -> None:
        function = member.fget if isinstance(member, property) else getattr(member, "__func__", member)
        if id(function) in self.seen:
            return
        self.seen[id(function)] = function
        if not isinstance(function, FunctionType) or vars(function):
            raise Untraceable(f"{where} is wrapped, or has attributes of its own")
        self._check_own((*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()), where)
        for name, value in inspect.getclosurevars(function).nonlocals.items():
            if not _among(value, self.modules) and not self._is_fixed(value):
                self._check_outer(function, name, value, where)
        for instructions in _instructions(function.__code__):
            for number, step in enumerate(instructions):
                name = step.argval
                if step.opname in _EFFECTS and not (step.opname == "STORE_ATTR" and name in self.buffers):
                    raise Untraceable(f"{where} {_EFFECTS[step.opname]} {name}")
                if step.opname in ("STORE_DEREF", "DELETE_DEREF") and name in function.__code__.co_freevars:
                    raise Untraceable(f"{where} sets the outer variable {name}")
                if step.opname in _ATTRIBUTE_LOADS:
                    if name.startswith("__"):
                        raise Untraceable(f"{where} reads {name}")
                    self.names.add(name)
                elif step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                    value = function.__globals__.get(name, getattr(builtins, name, None))
                    self._check_path(name, value, instructions[number + 1 :], where)

    def _check_outer(self, function: FunctionType, name: str, value: Any, where: str) -> None:
        for instructions in _instructions(function.__code__):
            for number, step in enumerate(instructions):
                if step.opname == "LOAD_DEREF" and step.argval == name:
                    self._check_path(name, value, instructions[number + 1 :], where)

    def _check_path(self, name: str, value: Any, following: list[dis.Instruction], where: str) -> None:
        """A name from outside the model, through any modules: `torch.nn.functional.relu`."""
        is_constant = False
        for step in takewhile(lambda each: each.opname in _ATTRIBUTE_LOADS, following):
            if isinstance(value, ModuleType):
                is_constant = value in (math, np, torch) and step.argval in ("pi", "e", "inf", "nan", "newaxis")
                name, value = f"{name}.{step.argval}", getattr(value, step.argval, None)
        if not is_constant and not self._is_fixed(value):
            raise Untraceable(f"{where} reads {name} from outside the model")


def _instructions(code: CodeType) -> Iterator[list[dis.Instruction]]:
    """Those of a function, and of each function and comprehension inside it."""
    yield [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _is_operator(value: Any) -> bool:
    """Plain arithmetic, or a function of torch that a recording sees."""
    if not inspect.isroutine(value) or is_patch(value) or not hasattr(value, "__name__"):
        return value is np.sqrt
    of_torch = getattr(torch._C._VariableFunctions, value.__name__, None) is value
    of_tensors = getattr(Tensor, value.__name__, None) is value
    return of_torch or of_tensors or value is np.prod or getattr(value, "__module__", None) in _OPERATOR_MODULES


def _is_record(value: Any) -> bool:
    """Such as a model's configuration."""
    is_instance = not isinstance(value, type) and hasattr(value, "__dict__") and not callable(value)
    return is_instance and (is_dataclass(value) or type(value) in (Namespace, SimpleNamespace))


def is_patch(member: Any) -> bool:
    """Whether a member of a stock class is a function that a user has put there."""
    return isinstance(member, FunctionType) and not is_library_file(member.__code__.co_filename)


def _among(value: Any, others: Any) -> bool:
    return any(value is other for other in others)
