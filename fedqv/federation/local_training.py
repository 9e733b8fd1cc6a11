"""Keeping an engine's copy of the model in step with the global model."""

from collections.abc import Sequence
from functools import cached_property

import torch
from torch import Tensor, nn

from fedqv.local.engine import Engine, Job, Trained
from fedqv.local.engines.lightning import LightningEngine
from fedqv.local.settings import LocalSettings
from fedqv.models.attributes import Attributes, attributes, changed_attributes, restore_attributes
from fedqv.models.flat import FlatModel
from fedqv.models.modes import training_switch


class LocalTraining:
    """An engine that follows the global model's attributes, which the flat vectors do not hold.

    A fast engine has the initial ones built in. While they differ, as after a callback has set one, the lightning
    engine stands in for it.
    """

    def __init__(self, engine: Engine, model: nn.Module, local: LocalSettings) -> None:
        self.chosen, self.model, self.local = engine, model, local
        self.to_training = training_switch(model)
        self._initial, self._last = attributes(model), engine

    def train(self, start: FlatModel, jobs: Sequence[Job]) -> Trained:
        self._last = self._engine()
        return self._last.train(start, jobs)

    def predict(self, model: FlatModel, views: Sequence[Tensor]) -> list[Tensor]:
        return self._engine().predict(model, views)

    @property
    def logged(self) -> list[dict[str, float]]:
        """What each party's LightningModule logged in the last training."""
        return getattr(self._last, "logged", [])

    @property
    def moved(self) -> set[str]:
        """The frozen parameters that the last training changed, and did not return."""
        return getattr(self._last, "moved", set())

    def keep_attributes(self) -> None:
        """Give the global model the counters and generators as the last training left them."""
        if type(self._last) is LightningEngine:
            restore_attributes(self.model, attributes(self._last.model))

    def changed_attributes(self) -> Attributes:
        """Those of the global model that are no longer as at the start."""
        return changed_attributes(attributes(self.model), self._initial)

    def _engine(self) -> Engine:
        self.to_training()  # A callback may have left it in evaluation mode, with its adapters merged.
        if type(self.chosen) is not LightningEngine and not self.changed_attributes():
            return self.chosen
        restore_attributes(self._reference.model, attributes(self.model), self._reference.device)
        return self._reference

    @cached_property
    def _reference(self) -> LightningEngine:
        if type(self.chosen) is LightningEngine:
            return self.chosen
        return LightningEngine(self.model, self.local, getattr(self.chosen, "device", torch.device("cpu")).type)
