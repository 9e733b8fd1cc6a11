"""Whether a replay of a model's recorded calls computes what the lightning engine would."""

from typing import Any

import torch
from lightning import LightningModule
from torch import Tensor, nn
from torch.utils._pytree import tree_map

from fedqv._internal.user_code.blame import one_line
from fedqv.local.engines.shared import own_copy
from fedqv.local.engines.traced.lowering import lower
from fedqv.local.engines.traced.tracing import Trace, Untraceable, Value, record
from fedqv.local.settings import LocalSettings
from fedqv.models.flat import trainable
from fedqv.models.handling import takes_only_integers, training_switch

_LARGEST_TRIAL = 32


def obstacle_to_replay(model: nn.Module, shape: tuple[int, ...], local: LocalSettings) -> str | None:
    """The reason why not, to follow "as"."""
    if isinstance(model, LightningModule):
        return "the model is a LightningModule, with its own training step"
    if local.precision != "32-true":
        return f"local.precision is {local.precision}, not 32-true"
    if len({parameter.dtype for parameter in trainable(model)}) > 1:
        return "the model's parameters have several types"
    if takes_only_integers(model, shape):
        return "the model takes integers"
    try:
        _try_out(own_copy(model), shape, local.batch_size)
    except Untraceable as reason:
        return str(reason)
    except Exception as error:  # The lightning engine will name the line, if it is the model's own fault.
        return f"recording the model raised {one_line(error)}"
    return None


def _try_out(model: nn.Module, shape: tuple[int, ...], batch_size: int) -> None:
    def trace(count: int) -> Trace:
        x = torch.randn(count, *shape, generator=torch.Generator().manual_seed(count))
        return record(model, x.to(trainable(model)[0].dtype))

    training_switch(model)()
    first, again, other = trace(2), trace(2), trace(max(3, min(batch_size, _LARGEST_TRIAL)))
    if _course(first) != _course(again):
        raise Untraceable("the model takes another course each time that it runs")
    if [call.function for call in first.calls] != [call.function for call in other.calls]:
        raise Untraceable("the model takes another course for another batch size")
    if not first.logits.needs_gradient:
        raise Untraceable("no gradient reaches the model's parameters")
    lower(first)
    model.eval()
    lower(trace(2))


def _course(trace: Trace) -> list[Any]:
    def described(leaf: Any) -> Any:
        return leaf.shape if isinstance(leaf, Value) else id(leaf) if isinstance(leaf, Tensor) else repr(leaf)

    return [(call.function, tree_map(described, (call.args, call.kwargs))) for call in trace.calls]
