"""A network for tables."""

import math

from torch import nn

from fedqv.core.errors import require_within


class MLP(nn.Sequential):
    """Dense layers with ReLU, for tables and other flat data.

    Args:
        shape: One sample's shape. It comes from the data.
        classes: The number of classes. It comes from the data.
        width: The units in each hidden layer.
        depth: The number of hidden layers.

    Examples:
        >>> import torch
        >>> MLP(shape=(4,), classes=3)(torch.zeros(2, 4)).shape
        torch.Size([2, 3])
    """

    def __init__(self, shape: tuple[int, ...], classes: int, width: int = 64, depth: int = 2) -> None:
        require_within("width", width, 1, 100_000)
        require_within("depth", depth, 0, 1000)
        inputs = math.prod(shape)
        hidden: list[nn.Module] = []
        for _ in range(depth):
            hidden += [nn.Linear(inputs, width), nn.ReLU()]
            inputs = width
        super().__init__(nn.Flatten(), *hidden, nn.Linear(inputs, classes))
