"""The weights that `init_from` names."""

from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor, nn

from fedqv.core.errors import ConfigError, require
from fedqv.federation.callbacks.checkpoints import read_checkpoint
from fedqv.models.resnet import unwrapped

Weights = dict[str, Tensor]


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
    """`resnet18` also takes them under torchvision's names."""
    target = model if weights.keys() & model.state_dict().keys() else unwrapped(model)
    state = target.state_dict()  # It carries the modules' versions, without which some refuse to load.
    state.clear()
    state.update(weights)
    try:
        target.load_state_dict(state)
    except RuntimeError as error:
        first = str(error).splitlines()[1].strip()[:200]
        raise ConfigError(f"{what} do not fit {type(model).__name__}: {first}") from error
