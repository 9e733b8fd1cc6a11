"""Keeping one W&B run for each run."""

import secrets
import shutil
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any

import pandas as pd
from lightning import Callback, Trainer
from lightning.pytorch.loggers import Logger, WandbLogger
from PIL import Image

from fedqv.config.settings import Settings
from fedqv.federation.callbacks.recorder import Recorder
from fedqv.tracking.account import Mode, import_wandb, in_sweep, resolve_mode, start_run
from fedqv.tracking.labels import Labels, final_figures
from fedqv.tracking.logger import RoundLogger

# The other arguments of a WandbLogger are those of `wandb.init`.
_OF_THE_LOGGER = ("log_model", "prefix", "checkpoint_name", "add_file_policy")


@dataclass(eq=False)
class WandbTracker(Callback):
    """Starts the W&B run, under the same id after a resume, sends each round, and ends with the final figures."""

    settings: Settings
    folder: Path
    labels: Labels
    config: dict[str, Any]
    recorder: Recorder

    def __post_init__(self) -> None:
        self.id = secrets.token_hex(6)
        self.logger: RoundLogger | None = None
        self.others: list[Logger] = []
        self.extras: dict[int, dict[str, float]] = {}
        """By round, the numbers that users have logged, for a W&B run that must be made again."""

    def open_loggers(self) -> list[Logger]:
        """The Trainer's loggers: the user's, then W&B's. A WandbLogger among the user's lends it its arguments."""
        parts = self.settings.trainer.logger
        own = next((part for part in parts if part.cls is WandbLogger and part.prototype is None), None)
        self.others = [part.build(save_dir=str(self.folder)) for part in parts if part is not own]
        arguments = dict(own.arguments) if own else {}
        wish = "auto" if own and self.settings.wandb.mode == "disabled" else self.settings.wandb.mode
        mode = resolve_mode("offline" if arguments.pop("offline", False) else wish)
        attempts: dict[Mode, list[Mode]] = {"online": ["online", "offline"], "offline": ["offline"], "disabled": []}
        for attempt in [] if in_sweep() else attempts[mode]:
            try:
                self.logger = self._start(attempt, dict(arguments))
                return [*self.others, self.logger]
            except Exception as error:
                warnings.warn(f"W&B could not start {attempt} ({error}); metrics.csv is not affected", stacklevel=1)
                arguments["version"] = secrets.token_hex(6)  # The client holds on to the id of a failed start.
        return self.others

    def _start(self, mode: Mode, arguments: dict[str, Any]) -> RoundLogger:
        if mode == "offline":
            # An offline run cannot be continued, so the whole history is logged again and the stump removed.
            for stump in self.folder.glob("wandb/offline-run-*"):
                shutil.rmtree(stump, ignore_errors=True)
        of_the_logger = {name: arguments.pop(name) for name in _OF_THE_LOGGER if name in arguments}
        wandb = self.settings.wandb
        ours = {
            "id": arguments.pop("version", self.id),
            "dir": Path(arguments.pop("save_dir", self.folder)).absolute(),
            "project": wandb.project,
            "entity": wandb.entity,
            "group": wandb.group,
            "job_type": self.labels.job_type,
            "name": self.folder.name,
            "config": self.config | self.labels._asdict() | arguments.pop("config", {}),
        }
        run = start_run(arguments.pop("mode", mode), **ours | arguments)
        self.last_sent = int(run.summary.get("round", 0)) if run.resumed else 0
        return RoundLogger(run, self.labels.panel, save_dir=self.folder, **of_the_logger)

    def on_train_epoch_start(self, trainer: Trainer, pl_module: Any) -> None:
        # Only now has everybody logged the round before.
        self._send()

    def _send(self) -> None:
        if self.logger is None or not self.recorder.metrics:
            return
        logged, self.logger.row = self.logger.row, {}
        self._remember(logged)
        for row in self.recorder.metrics[self.last_sent :]:
            is_latest = row is self.recorder.metrics[-1]
            self.logger.send(self.extras.get(int(row["round"]), {}) | (logged if is_latest else {}) | row)
        self.last_sent = max(self.last_sent, len(self.recorder.metrics))

    def _remember(self, logged: Mapping[str, Any]) -> None:
        latest = self.recorder.metrics[-1]
        if numbers := {name: v for name, v in logged.items() if name not in latest and type(v) in (int, float)}:
            self.extras.setdefault(int(latest["round"]), {}).update(numbers)

    def finish(self, succeeded: bool) -> None:
        """End every W&B run of the Trainer's. A worker's exit would not, and would lose their last rows."""
        for other in self.others:
            if isinstance(other, WandbLogger):
                other.experiment.finish(exit_code=0 if succeeded else 1)
        if self.logger is None:
            return
        with self.logger.guard():
            picture = _draw_votes(pd.DataFrame(self.recorder.votes)) if succeeded else None
            if picture:
                self.logger.log_metrics({"vote_map": import_wandb().Image(Image.open(BytesIO(picture)))})
        self._send()
        if succeeded:
            with self.logger.guard():
                self.logger.experiment.summary.update(final_figures(pd.DataFrame(self.recorder.metrics)))
        self.logger.finish(succeeded)

    def state_dict(self) -> dict[str, Any]:
        return {"id": self.id, "extras": self.extras}

    def on_save_checkpoint(self, trainer: Trainer, pl_module: Any, checkpoint: dict[str, Any]) -> None:
        # Lightning hands the loggers what was logged at a round's end only after the checkpoint is written.
        if self.logger is not None and self.recorder.metrics:
            self._remember(self.logger.row | {name: float(value) for name, value in trainer.logged_metrics.items()})

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        self.id, self.extras = state_dict.get("id", self.id), state_dict.get("extras", {})


def _draw_votes(votes: pd.DataFrame) -> bytes | None:
    from fedqv._internal.plots.vote_map import vote_maps_png  # Spares a run without W&B the import of matplotlib.

    return vote_maps_png(votes) if votes["weight"].notna().any() else None
