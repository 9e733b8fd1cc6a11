"""The class that every aggregation rule extends."""

from typing import Any

from lightning import Callback, LightningModule, Trainer
from torch import Tensor

from fedqv.reports import Outcome, Reports, Similarity


class Aggregator(Callback):
    """Turns a round's reports into an update of the global model.

    A subclass writes `aggregate`, and keeps anything that it remembers in `state_dict`, as tensors and builtins.
    It needs no Trainer: `aggregator(reports)` works anywhere.
    """

    similarity: Similarity = "cosine"
    """The score that parties are asked to report."""
    needs_server_update: bool = False
    """Whether the server must train on its own data (`data.server_samples`) for `reports.server_update`."""

    def aggregate(self, reports: Reports) -> Tensor | Outcome:
        """The update to add. The reports are screened already: finite, and at least one."""
        raise NotImplementedError

    def check(self, per_round: int) -> None:
        """Raise ConfigError, before any training, if the rule cannot work with this many parties in a round."""

    def __call__(self, reports: Reports) -> Outcome:
        """Screen the reports, aggregate the sound ones, and answer for every row of `reports`."""
        raise NotImplementedError

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        federation: Any = pl_module
        federation.adopt(self(outputs["reports"]))
