"""Handling any user's model: copying it, its modes, its inputs and its outputs."""

import copy
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from fedqv.models.modes import training_switch as training_switch

Thing = TypeVar("Thing")


def duplicate(thing: Thing) -> Thing:
    """A deep copy. `weight_norm` and pruning leave computed tensors on a module, which `deepcopy` refuses."""
    attributes = [value for m in thing.modules() for value in vars(m).values()] if isinstance(thing, nn.Module) else []
    computed = [value for value in attributes if isinstance(value, Tensor) and not value.is_leaf]
    return copy.deepcopy(thing, {id(tensor): tensor.detach().clone() for tensor in computed})


def main_logits(output: Any) -> Any:
    """The logits among a model's outputs: the first of several, or those under the key `logits`.

    >>> main_logits(("main", "auxiliary")), main_logits({"loss": None, "logits": "main"})
    ('main', 'main')
    """
    if isinstance(output, Mapping):
        return output.get("logits", output)
    return output[0] if isinstance(output, tuple | list) and output else output


def takes_only_integers(model: nn.Module, shape: tuple[int, ...]) -> bool:
    """Whether it fails on floats and runs on int64, as one that starts with an embedding does."""

    def runs_on(dtype: torch.dtype) -> bool:
        try:
            with torch.no_grad(), torch.random.fork_rng(devices=[]):
                duplicate(model).eval()(torch.zeros(2, *shape, dtype=dtype))
        except Exception:
            return False
        return True

    return len(shape) == 1 and not runs_on(torch.float32) and runs_on(torch.int64)


def run_with_features(model: nn.Module, x: Tensor) -> tuple[Tensor, Tensor, nn.Module]:
    """The logits, the (samples, width) input of the last trainable layer that runs, and that layer."""
    calls: list[tuple[Tensor, nn.Module]] = []
    leaves = [each for each in model.modules() if not any(each.children())]
    learning = [each for each in leaves if any(parameter.requires_grad for parameter in each.parameters())]
    with ExitStack() as hooks:
        for layer in learning:
            hooks.enter_context(layer.register_forward_pre_hook(lambda own, given: calls.append((given[0], own))))
        logits = logits_of(model, x)
    features, last = calls[-1]
    return logits, features.flatten(1), last


def logits_of(model: nn.Module, x: Tensor) -> Tensor:
    """The main logits for a copy of the batch, in the memory format that the model asks for."""
    wants_channels_last = x.ndim == 4 and getattr(model, "channels_last", False)
    return main_logits(
        model(x.clone(memory_format=torch.channels_last if wants_channels_last else torch.preserve_format))
    )
