"""Whether graphs can be expected to compute what the lightning engine would. It needs no GPU."""

from dataclasses import replace

from torch import nn

from fedqv.local.engines.replay import obstacle_to_replay
from fedqv.local.settings import LocalSettings


def obstacle_to_graphs(model: nn.Module, shape: tuple[int, ...], local: LocalSettings) -> str | None:
    """The reason why not, to follow "as"."""
    if local.precision == "16-mixed":
        return "local.precision is 16-mixed, whose loss scaling waits for the GPU in every step"
    if any(isinstance(module, nn.RNNBase) and module.dropout for module in model.modules()):
        return "cuDNN draws a recurrent layer's dropout from one state that all parties would share"
    return obstacle_to_replay(model, shape, replace(local, precision="32-true"))
