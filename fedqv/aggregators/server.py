"""What a rule needs in order to run models."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor, nn

from fedqv.core.errors import ConfigError
from fedqv.core.samples import Samples
from fedqv.models.flat import flatten, load_flat, trainable


class Server:
    """The server's own means in one round, as `reports.server`. Everything is on the CPU."""

    def __init__(self, copy_model: Callable[[], nn.Module], samples: Callable[[], Samples | None]) -> None:
        self._copy_model, self._samples = copy_model, samples

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        # A rule that copies or saves its reports must not drag the federation along.
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()

    @cached_property
    def layers(self) -> dict[str, torch.Size]:
        """The names and shapes of the trainable tensors, in the order of an update's columns."""
        return {name: each.shape for name, each in self._copy_model().named_parameters() if each.requires_grad}

    @cached_property
    def data(self) -> Samples:
        """The server's clean samples (`data.server_samples`), normalised as the model takes them."""
        if (samples := self._samples()) is None:
            raise ConfigError("the server has no samples; set data.server_samples, or server_data in Flower")
        return samples

    def model(self, update: Tensor | None = None) -> nn.Module:
        """A copy of the global model in evaluation mode, plus any update. Its buffers are the global ones."""
        model = self._copy_model().eval()
        if update is not None:
            start = flatten(model)
            load_flat(model, start._replace(parameters=start.parameters + update))
        return model

    @torch.no_grad()
    def features(self, update: Tensor | None, x: Tensor) -> Tensor:
        """(samples, width): what enters the last trainable layer that runs, in `model(update)`."""
        model, entering = self.model(update), []
        for module in model.modules():
            if not any(module.children()) and trainable(module):
                module.register_forward_pre_hook(lambda _, inputs: entering.append(inputs[0]))
        model(x.clone())
        return entering[-1].flatten(1)
