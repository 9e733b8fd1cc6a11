"""The weights that `init_from` names."""

from collections.abc import Mapping
from itertools import takewhile
from pathlib import Path
from textwrap import shorten

import torch
from torch import Tensor, nn

from fedqv.core.errors import ConfigError, require
from fedqv.federation.callbacks.checkpoints import read_checkpoint

Weights = dict[str, Tensor]

# What DataParallel, DistributedDataParallel and torch.compile put into the names, at any depth.
_WRAPPERS = ("module", "_orig_mod")


def read_weights(source: str) -> Weights:
    """From a finished run's folder, a checkpoint or a state dict's file, without running any code in it."""
    path = Path(source).expanduser()
    require(path.exists(), f"init_from: {path} does not exist; give a finished run's folder or a state dict's file")
    if path.is_dir():
        require((path / "manifest.json").exists(), f"init_from: {path} is not the folder of a finished run")
        return global_weights(read_checkpoint(path / "last.ckpt"))
    try:
        content = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # Damage shows as anything from EOFError to UnicodeDecodeError.
        raise ConfigError(
            f"init_from: {path} is damaged, or holds more than tensors; save model.state_dict()"
        ) from error
    if isinstance(content, Mapping) and "state_dict" in content:
        content = global_weights(content) if "federation" in content else content["state_dict"]
    usable = isinstance(content, Mapping) and all(isinstance(value, Tensor) for value in content.values())
    require(usable, f"init_from: {path} is no state dict; save model.state_dict()")
    return dict(content)


def global_weights(checkpoint: Mapping[str, Mapping[str, Tensor]]) -> Weights:
    """The global model's, under its own names."""
    return {name.removeprefix("model."): value for name, value in checkpoint["state_dict"].items()}


def load_weights(model: nn.Module, weights: Weights, what: str = "init_from: the weights") -> None:
    """They may have been saved from inside a wrapper, such as DataParallel, or from outside one that the model has."""
    state = model.state_dict()  # It carries the modules' versions, without which some refuse to load.
    renamed = _matching_names(list(weights), list(state))
    state.clear()
    state.update({renamed.get(name, name): value for name, value in weights.items()})
    try:
        model.load_state_dict(state)
    except RuntimeError as error:
        faults = " ".join(shorten(line, 200, placeholder=" …") for line in str(error).splitlines()[1:3])
        raise ConfigError(f"{what} do not fit {type(model).__name__}: {faults}") from error


def _matching_names(saved: list[str], own: list[str]) -> dict[str, str]:
    """The model's name for each saved one that is the same but for wrappers and a prefix that all of a side share.

    >>> _matching_names(["module.net.a.bias", "module.net.b.bias"], ["a.bias", "b._orig_mod.bias"])
    {'module.net.a.bias': 'a.bias', 'module.net.b.bias': 'b._orig_mod.bias'}
    """
    theirs, ours = _by_bare_name(saved), _by_bare_name(own)
    if set(saved) <= set(own) or len(theirs) < len(saved) or len(ours) < len(own):
        return {}
    return {name: ours[bare] for bare, name in theirs.items() if bare in ours}


def _by_bare_name(names: list[str]) -> dict[tuple[str, ...], str]:
    paths = [tuple(word for word in name.split(".") if word not in _WRAPPERS) for name in names]
    levels = zip(*(path[:-1] for path in paths), strict=False)
    shared = len(list(takewhile(lambda words: len(set(words)) == 1, levels)))
    return {path[shared:]: name for path, name in zip(paths, names, strict=True)}
