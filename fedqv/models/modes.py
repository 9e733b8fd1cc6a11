"""Switching a model between training and evaluation, as its author meant it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from torch import nn


def training_switch(model: nn.Module) -> Callable[[], None]:
    """What puts the model in training mode, except for the parts that its author has set to `eval()` by now.

    A model that is in evaluation mode throughout is trained throughout.
    """
    if not any(module.training for module in model.modules()):
        return partial(_switch, model, [])
    parts = [part for module in model.modules() for part in module.children() if part.training != module.training]
    order = [module for module in model.modules() if module in parts or (module is model and not model.training)]
    return partial(_switch, model, [(module, module.training) for module in order])


@contextmanager
def unmerged(model: nn.Module) -> Iterator[None]:
    """In training mode for a while, if it is being evaluated and has a `train` that may merge adapters into weights."""
    switches = not any(module.training for module in model.modules()) and any(map(has_own_train, model.modules()))
    if switches:
        model.train()
    yield
    if switches:
        model.eval()


def has_own_train(module: nn.Module) -> bool:
    """Whether a change of mode may do more than set flags."""
    return getattr(module.train, "__func__", None) is not nn.Module.train


def _switch(model: nn.Module, exceptions: list[tuple[nn.Module, bool]]) -> None:
    model.train()
    for module, training in exceptions:
        module.train(training)
