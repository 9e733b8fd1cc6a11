"""Handling any user's model: its inputs and its outputs."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.parametrize import ParametrizationList, is_parametrized

from fedqv.core.errors import require
from fedqv.models.copying import duplicate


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

    def note(layer: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        calls.extend((given, layer) for given in (*args, *kwargs.values())[:1] if isinstance(given, Tensor))

    with ExitStack() as hooks:
        for layer in filter(_is_trainable_layer, model.modules()):
            if not isinstance(layer, torch.jit.ScriptModule):
                hooks.enter_context(layer.register_forward_pre_hook(note, with_kwargs=True))
        logits = logits_of(model, x)
    require(
        bool(calls),
        "the rule or attack needs the model's last trainable layer, and none is called as a module; "
        "in TorchScript none can be seen, so give the plain nn.Module",
    )
    features, last = calls[-1]
    return logits, (features.flatten(1) if features.ndim > 1 else features[None])[: len(x)], last


def _is_trainable_layer(module: nn.Module) -> bool:
    """A parametrization, such as `weight_norm`, keeps a layer's weights in a child."""
    holders = [module, *(module.get_submodule("parametrizations").children() if is_parametrized(module) else ())]
    learns = any(each.requires_grad for holder in holders for each in holder.parameters(recurse=False))
    return learns and not isinstance(module, ParametrizationList)


def logits_of(model: nn.Module, x: Tensor) -> Tensor:
    """The main logits for a copy of the batch, in the memory format that the model asks for."""
    wants_channels_last = x.ndim == 4 and getattr(model, "channels_last", False)
    layout = torch.channels_last if wants_channels_last else torch.preserve_format
    return batch_logits(lambda batch: model(batch.clone(memory_format=layout)), x)


def batch_logits(run: Callable[[Tensor], Any], x: Tensor) -> Tensor:
    """The main logits of `run(x)`. A lone sample goes in twice if it must, as where `squeeze()` drops the batch."""
    if len(x) != 1:
        return main_logits(run(x))
    with suppress(Exception):  # Any other fault comes again below.
        if (logits := main_logits(run(x))).ndim == 2 and len(logits) == 1:
            return logits
    return main_logits(run(torch.cat([x, x])))[:1]
