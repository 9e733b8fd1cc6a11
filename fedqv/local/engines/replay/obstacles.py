"""Whether a replay of a model's recorded calls computes what the lightning engine would."""

import torch
from lightning import LightningModule
from torch import nn

from fedqv.local.engines.replay.purity import impurity
from fedqv.local.engines.replay.tracing import Trace, Untraceable, obstacle_from, record
from fedqv.local.engines.shared import own_copy
from fedqv.local.settings import LocalSettings
from fedqv.models.flat import trainable
from fedqv.models.handling import takes_only_integers
from fedqv.models.modes import training_switch

_LARGEST_TRIAL = 32


def obstacle_to_replay(model: nn.Module, shape: tuple[int, ...], local: LocalSettings) -> str | None:
    """Why a model's step is not known to be the same for every batch of one size, to follow "as"; or None.

    Its code must read nothing but its input and the model, and recordings in both modes must show no control flow that
    depends on a tensor's values, and no change to anything but tensors.
    """
    if isinstance(model, LightningModule):
        return "the model is a LightningModule, with its own training step"
    if local.precision != "32-true":
        return f"local.precision is {local.precision}, not 32-true"
    if len({parameter.dtype for parameter in trainable(model)}) > 1:
        return "the model's parameters have several types"
    if reason := impurity(model):
        return reason
    if takes_only_integers(model, shape):
        return "the model takes integers"
    return obstacle_from(lambda: _try_out(model, shape, local.batch_size))


def trial_traces(model: nn.Module, shape: tuple[int, ...], count: int = 2) -> tuple[Trace, Trace]:
    """Of a copy of the model on so many random samples, in training and in evaluation."""
    model, x = own_copy(model), torch.randn(count, *shape, generator=torch.Generator().manual_seed(count))
    x = x.to(trainable(model)[0].dtype)
    training_switch(model)()
    return record(model, x), record(model.eval(), x)


def _try_out(model: nn.Module, shape: tuple[int, ...], batch_size: int) -> None:
    small, other = (trial_traces(model, shape, count)[0] for count in (2, max(3, min(batch_size, _LARGEST_TRIAL))))
    if [call.function for call in small.calls] != [call.function for call in other.calls]:
        raise Untraceable("the model takes another course for another batch size")
    if not small.logits.needs_gradient:
        raise Untraceable("no gradient reaches the model's parameters")
