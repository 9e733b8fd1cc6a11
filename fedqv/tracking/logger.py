"""Lightning's WandbLogger, with one row for each round."""

import math
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from lightning.pytorch.loggers import WandbLogger

from fedqv.tracking.account import import_wandb
from fedqv.tracking.labels import IN_PANELS, panel_key


class RoundLogger(WandbLogger):
    """Gathers whatever is logged in a round, until `send`. Trouble with W&B never stops the training."""

    def __init__(self, run: Any, panel: str, **arguments: Any) -> None:
        super().__init__(experiment=run, **arguments)
        self.panel = panel
        self.row: dict[str, Any] = {}
        self.is_lost = False

    # ModelCheckpoint would put its files below these, and so elsewhere with W&B than without.
    name = version = ""

    def log_metrics(self, metrics: Mapping[str, Any], step: int | None = None) -> None:
        self.row |= metrics

    def log_hyperparams(self, params: Any) -> None:
        with self.guard():
            super().log_hyperparams(params)

    def after_save_checkpoint(self, checkpoint_callback: Any) -> None:
        with self.guard():
            super().after_save_checkpoint(checkpoint_callback)

    def finalize(self, status: str) -> None:
        with self.guard():
            super().finalize(status)

    def send(self, row: Mapping[str, Any]) -> None:
        """Log one round. W&B's own step is left alone, so that a direct `experiment.log` costs no row."""
        known = {name: value for name, value in row.items() if not (isinstance(value, float) and math.isnan(value))}
        copies = {panel_key(name, self.panel): known[name] for name in IN_PANELS if name in known}
        if not self.is_lost:
            with self.guard():
                self.experiment.log(known | copies)

    def finish(self, succeeded: bool) -> None:
        """End the W&B run."""
        with self.guard():
            self.experiment.finish(exit_code=0 if succeeded else 1)
        if self.is_lost:
            with suppress(Exception, SystemExit):  # So that this process's next run starts a new service.
                import_wandb().teardown()

    @contextmanager
    def guard(self) -> Iterator[None]:
        """Turn the first failure into a warning, and pass over the others."""
        try:
            yield
        except Exception as error:
            if not self.is_lost:
                warnings.warn(f"W&B stopped logging ({error!r}); metrics.csv is not affected", stacklevel=1)
            self.is_lost = True
