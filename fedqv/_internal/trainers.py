"""Lightning Trainers that are quiet, local, and honest about being interrupted."""

import logging
import signal
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from lightning import LightningModule, Trainer
from lightning.fabric.utilities.warnings import PossibleUserWarning
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.utilities.exceptions import SIGTERMException


class _Trainer(Trainer):
    def _run_stage(self) -> Any:
        # Lightning would save every GPU's random state around a sanity check that we never run. That starts CUDA even
        # for a run on the CPU, which fails under an old driver and in a forked worker.
        if not self.training:
            return super()._run_stage()
        self.lightning_module.zero_grad()
        return self.fit_loop.run()


def make_trainer(plugins: Sequence[Any] = (), **arguments: Any) -> Trainer:
    """A one-device Trainer with nothing switched on but what the caller asks for."""
    # Left to itself, Lightning takes a SLURM allocation for a distributed job, and silences the loggers of most tasks.
    alone = LightningEnvironment()
    alone.set_global_rank(0)
    bare: dict[str, Any] = {
        "devices": 1,
        "plugins": [alone, *plugins],
        "logger": False,
        "enable_checkpointing": False,
        "enable_progress_bar": False,
        "enable_model_summary": False,
        "num_sanity_val_steps": 0,
        "limit_val_batches": 0,
    }
    with _quiet():
        return _Trainer(**(bare | arguments))


def run_trainer(trainer: Trainer, module: LightningModule, **arguments: Any) -> None:
    """`trainer.fit`, except that Ctrl-C stays a KeyboardInterrupt and SIGTERM exits with 143 instead of 0."""
    on_ctrl_c = signal.getsignal(signal.SIGINT)
    try:
        with _quiet():
            trainer.fit(module, **arguments)
    except SIGTERMException:
        raise SystemExit(128 + signal.SIGTERM) from None
    except SystemExit as exit:
        if not isinstance(exit.__context__, KeyboardInterrupt):
            raise
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, on_ctrl_c)
        raise KeyboardInterrupt from None


@contextmanager
def _quiet() -> Iterator[None]:
    loggers = [logging.getLogger(name) for name in ("lightning.pytorch", "lightning.fabric")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", category=PossibleUserWarning)
            warnings.filterwarnings("ignore", category=FutureWarning, module="lightning")
            warnings.filterwarnings("ignore", message="GPU available but not used")
            warnings.filterwarnings("ignore", message=".*this fit will run with no optimizer")
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
