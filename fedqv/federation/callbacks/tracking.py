"""Logging a run to Weights & Biases."""

import math
import os
import secrets
import shutil
import warnings
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from lightning import Callback, Trainer

from fedqv.config.settings import WandbSettings
from fedqv.federation.callbacks.recorder import Recorder
from fedqv.federation.rows import Row

Mode = Literal["online", "offline", "disabled"]
_MODES: dict[str, Mode] = {"online": "online", "offline": "offline", "dryrun": "offline", "disabled": "disabled"}
_LONGEST_JOB_TYPE = 64


def import_wandb() -> Any:
    """It is slow to import, and reports its own errors to its makers unless told otherwise."""
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    import wandb

    return wandb


def resolve_mode(mode: str) -> Mode:
    """What `auto` means here. It only reads: `wandb.login()` would prompt, and write files."""
    wish = os.environ.get("WANDB_MODE") if mode == "auto" else mode
    if wish in _MODES:  # Spares a run without W&B the import.
        return _MODES[wish]
    settings = _users_settings()
    if "mode" in settings.model_fields_set and settings.mode in _MODES:
        return _MODES[settings.mode]
    return "online" if is_logged_in() else "offline"


def is_logged_in() -> bool:
    """Whether W&B would find a key without asking for one."""
    settings = _users_settings()
    from wandb.errors import AuthenticationError
    from wandb.sdk.lib.wbauth import read_netrc_auth

    try:
        return bool(settings.api_key or settings.identity_token_file or read_netrc_auth(host=settings.base_url))
    except AuthenticationError:  # What is stored is no key.
        return False


def _users_settings() -> Any:
    settings = import_wandb().Settings(silent=True)
    settings.update_from_system_settings()
    with suppress(ValueError):  # W&B names a bad variable when the run starts, which never stops the training.
        settings.update_from_env_vars(os.environ)
    return settings


@dataclass(eq=False)
class WandbTracker(Callback):
    """One W&B run for each run, under the same id after a resume. Trouble with W&B never stops the training."""

    settings: WandbSettings
    folder: Path
    cell: str
    """What the run's seeds have in common. It becomes the job type, so that a dashboard can average them."""
    config: dict[str, Any]
    recorder: Recorder

    def __post_init__(self) -> None:
        self.id = secrets.token_hex(6)
        self.run: Any = None

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        mode = resolve_mode(self.settings.mode)
        for attempt in {"online": ["online", "offline"], "offline": ["offline"], "disabled": []}[mode]:
            try:
                self._start(attempt)
                return
            except Exception as error:
                warnings.warn(f"W&B could not start {attempt} ({error}); metrics.csv is not affected", stacklevel=1)

    def _start(self, mode: Any) -> None:
        wandb = import_wandb()
        if mode == "offline":
            # An offline run cannot be continued, so the whole history is logged again and the stump removed.
            for stump in self.folder.glob("wandb/offline-run-*"):
                shutil.rmtree(stump, ignore_errors=True)
        self.run = wandb.init(
            id=self.id,
            resume="allow" if mode == "online" else None,
            reinit="create_new",
            mode=mode,
            dir=self.folder,
            project=self.settings.project,
            entity=self.settings.entity,
            group=self.settings.group,
            job_type=self.cell[:_LONGEST_JOB_TYPE],
            name=self.folder.name,
            config=self.config,
            settings=wandb.Settings(
                silent=True,
                console="off",
                disable_git=True,
                save_code=False,
                init_timeout=30,
                x_disable_stats=True,
                x_disable_meta=True,
                x_save_requirements=False,
            ),
        )
        self.run.define_metric("round")
        self.run.define_metric("*", step_metric="round")
        self.next_round = self.run.step if self.run.resumed else 0
        for row in self.recorder.metrics:
            self._log(row)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        if self.run is not None:
            self._log(pl_module.metrics_row)

    def _log(self, row: Row) -> None:
        if row["round"] >= self.next_round:
            known = {name: value for name, value in row.items() if not math.isnan(value)}
            self.run.log(known, step=int(row["round"]), commit=True)

    def finish(self, succeeded: bool) -> None:
        if self.run is not None:
            self.run.finish(exit_code=0 if succeeded else 1)

    def state_dict(self) -> dict[str, Any]:
        return {"id": self.id}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.id = state_dict["id"]
