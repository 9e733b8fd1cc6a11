"""What a rule needs in order to run models."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from fedqv.core.errors import ConfigError
from fedqv.core.samples import Samples
from fedqv.models.flat import flatten, load_flat
from fedqv.models.handling import logits_of, run_with_features
from fedqv.models.modes import training_switch

_BATCH = 250


class Server:
    """The server's own means in one round, as `reports.server`. Everything is on the CPU.

    Attributes:
        round: Counted from 1.
        seed: The run's seed, for `fedqv.core.randomness.stream`.
        codes: The columns of a table that the model casts to integers. It may fail on values that the data lacks.
    """

    def __init__(
        self,
        copy_model: Callable[[], nn.Module],
        samples: Callable[[], Samples | None],
        round: int = 1,
        seed: int = 0,
        extremes: Tensor | None = None,
        codes: Sequence[int] = (),
        images: Callable[[str, int, np.random.Generator], Tensor] | None = None,
        predict: Callable[[Tensor | None, Tensor], Tensor] | None = None,
    ) -> None:
        self._copy_model, self._samples, self._extremes = copy_model, samples, extremes
        self._images, self._predict = images, predict
        self.round, self.seed, self.codes = round, seed, tuple(codes)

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

    def predictor(self, update: Tensor | None = None) -> Callable[[Tensor], Tensor]:
        """From inputs to the logits of `model(update)`, without gradients. A run's fast engine computes them."""
        if self._predict is not None:
            return partial(self._predict, update)
        model = self.model(update)
        return torch.no_grad()(lambda x: torch.cat([logits_of(model, batch) for batch in x.split(_BATCH)]))

    def model_to_train(self) -> nn.Module:
        """A copy of the global model in the modes in which the parties train it."""
        model = self._copy_model()
        training_switch(model)()
        return model

    @torch.no_grad()
    def features(self, update: Tensor | None, x: Tensor) -> Tensor:
        """(samples, width): what enters the last trainable layer that runs, in `model(update)`."""
        return run_with_features(self.model(update), x)[1]

    def noise(self, count: int, random: np.random.Generator) -> Tensor:
        """Inputs for the model, uniform between black and white. In Flower, between the extremes of `data`."""
        low, high = self.data.x.aminmax(dim=0) if self._extremes is None else self._extremes
        unit = torch.from_numpy(random.random((count, *low.shape), dtype=np.float32))
        return (low + unit * (high - low)).to(low.dtype)

    def images(self, name: str, count: int, random: np.random.Generator) -> Tensor:
        """Inputs for the model from another built-in data set, resized, and normalised as the run's own are."""
        if self._images is None:
            raise ConfigError(f"images from {name} are at hand only in a run of fedqv.fit; use noise here")
        return self._images(name, count, random)
