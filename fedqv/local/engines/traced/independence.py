"""Showing that a sample's logits do not depend on the batch that it is evaluated in."""

from collections.abc import Iterable
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map

from fedqv.local.engines.replay.tracing import Call, Value, obstacle_from, record
from fedqv.models.copying import duplicate

_RESHAPING = {"flatten", "view", "reshape", "contiguous", "squeeze", "unsqueeze"}
_JOINING = {"add", "sub", "mul", "div", "cat"}
_OF_ONE_INPUT = {"linear", "conv1d", "conv2d", "group_norm", "layer_norm", "mean", *_RESHAPING}
_OF_ONE_INPUT |= {
    "relu",
    "leaky_relu",
    "elu",
    "gelu",
    "silu",
    "hardtanh",
    "hardswish",
    "hardsigmoid",
    "tanh",
    "sigmoid",
}
_OF_ONE_INPUT |= {f"{kind}_pool{sides}d" for kind in ("max", "avg", "adaptive_avg") for sides in (1, 2)}


class Independence:
    """Of one model in evaluation mode. It is recorded without data, so large batches take no memory."""

    def __init__(self, model: nn.Module) -> None:
        self.model = duplicate(model).to("meta")
        self._course = cache(self._record)

    def holds(self, like: Tensor, sizes: Iterable[int]) -> bool:
        """Whether batches of these sizes all go through the same calls, each of which keeps the samples apart."""
        # In a batch of one, any dimension of length 1 might pass for that of the samples.
        first, *others = (self._course((size, *like.shape[1:]), like.dtype) for size in {2, 3, *sizes})
        return first is not None and all(course == first for course in others)

    def _record(self, shape: tuple[int, ...], dtype: torch.dtype) -> list[Any] | None:
        traces = []
        if obstacle_from(lambda: traces.append(record(self.model, torch.zeros(shape, dtype=dtype, device="meta")))):
            return None
        [(x, calls, logits)] = traces
        if not all(_keeps_samples_apart(call, shape[0]) for call in calls):
            return None
        places = {value: place for place, value in enumerate([x, *(value for call in calls for value in call.writes)])}

        def described(leaf: Any) -> Any:
            if isinstance(leaf, Value):
                return places[leaf], leaf.shape[1:]
            return id(leaf) if isinstance(leaf, Tensor) else repr(leaf)

        # The arguments of a reshaping may name the batch's size, and its result says all.
        arguments = [call.reads if call.name in _RESHAPING else (call.args, call.kwargs) for call in calls]
        return [[call.function for call in calls], tree_map(described, [arguments, logits])]


def _keeps_samples_apart(call: Call, count: int) -> bool:
    name, inputs = call.name.removesuffix("_"), call.reads
    if call.is_random or not all(len(value.shape) > 1 and value.shape[0] == count for value in inputs + call.writes):
        return False
    if name in _JOINING:
        return len({len(value.shape) for value in inputs + call.writes}) == 1 and bool(inputs)
    if len(inputs) != 1 or not call.args or call.args[0] is not inputs[0]:
        return False
    if name == "batch_norm":
        return call.kwargs.get("training") is False
    if name in ("softmax", "log_softmax"):
        return call.kwargs.get("dim", call.args[-1]) in (1, -1)
    return name in _OF_ONE_INPUT
