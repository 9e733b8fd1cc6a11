"""Guards around a user's rule: it gets its own copy of the reports, and its faults are traced to its own line."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import fields, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fedqv._internal.plugins.blame import blame
from fedqv.core.errors import PluginError
from fedqv.core.reports import Reports


def private(reports: Reports, rule: object) -> Reports:
    """Reports that the rule may write to. The built-in rules never do, and are spared the copy."""
    if type(rule).__module__.startswith("fedqv."):
        return reports
    values = {field.name: getattr(reports, field.name) for field in fields(reports)}
    copies: dict[str, Any] = {name: value.clone() for name, value in values.items() if isinstance(value, Tensor)}
    return replace(reports, **copies)


def blamed(method: Callable[..., Any]) -> AbstractContextManager[None]:
    """Turn what a bound method raises into one line that names its class, file and line."""
    return blame(_name(method), home=getattr(getattr(method, "__code__", None), "co_filename", None))


def bad_answer(method: Callable[..., Any], problem: str) -> PluginError:
    """The error for a bound method that returned something unusable."""
    code = getattr(method, "__code__", None)
    place = "" if code is None else f" ({code.co_filename}:{code.co_firstlineno})"
    return PluginError(f"{_name(method)}{place} {problem}")


def returned_tensor(method: Callable[..., Any], what: str, value: object, shape: tuple[int, ...]) -> Tensor:
    """A tensor that the method returned, detached and on the CPU, if it has the right shape."""
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        value = torch.from_numpy(value.copy())
    if not isinstance(value, Tensor):
        raise bad_answer(method, f"must return {what} as a tensor of shape {shape}, not {type(value).__name__}")
    if value.shape != shape:
        raise bad_answer(method, f"must return {what} as a tensor of shape {shape}, not {tuple(value.shape)}")
    return value.detach().cpu()


def returned_weights(method: Callable[..., Any], value: object, count: int) -> Tensor:
    """Party weights that the method returned, in float64, if all are finite and none is negative."""
    weights = returned_tensor(method, "the weights", value, (count,)).double()
    if not bool((weights.isfinite() & (weights >= 0)).all()):
        raise bad_answer(method, "returned a weight that is negative or not finite; use all 0 for an empty round")
    return weights


def _name(method: Callable[..., Any]) -> str:
    name = getattr(method, "__name__", "method")
    return f"{type(method.__self__).__name__}.{name}" if hasattr(method, "__self__") else name
