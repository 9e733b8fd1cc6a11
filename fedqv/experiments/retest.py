"""Evaluating the model that a run saved."""

import warnings
from pathlib import Path
from typing import Any

from fedqv.config.parse import parse_config
from fedqv.config.parts import PYTHON_OBJECT
from fedqv.core.errors import DataError, StoreError
from fedqv.data import load_dataset
from fedqv.experiments import store
from fedqv.experiments.plan import engine_for
from fedqv.experiments.runner import one_thread
from fedqv.federation.assembly import build_federation
from fedqv.federation.callbacks.checkpoints import read_checkpoint
from fedqv.federation.rows import Row

# The aggregator and the callbacks play no part in evaluation, so their code need not be at hand.
_NEEDED = ("seed", "data", "model", "local", "attack", "engine")


def evaluate_saved(folder: Path, data_root: str | None = None) -> Row:
    """The figures of the model in a run's checkpoint."""
    if not (folder / store.CONFIG).is_file():
        raise StoreError(f"{folder} holds no {store.CONFIG}; give the folder of one run, such as runs/<run>")
    run = store.Run(folder)
    finished = run.status == "finished"
    checkpoint = read_checkpoint(folder / store.CHECKPOINT)
    config: dict[str, Any] = {key: value for key, value in run.config.items() if key in _NEEDED} | {"per_round": 1}
    config["model"].pop(PYTHON_OBJECT, None)  # Its state is in the checkpoint.
    if data_root is not None:
        config["data"]["root"] = data_root
    settings = parse_config(config)
    dataset = load_dataset(settings.data)
    if not finished:
        warnings.warn(f"{folder} is unfinished; this is its model so far", stacklevel=1)
    elif dataset.checksum != run.manifest["data_checksum"]:
        raise DataError(f"{settings.data.name} has changed since {folder} was trained; restore it, or train again")
    with one_thread():
        federation = build_federation(settings, dataset, engine_for(settings, dataset))
        try:
            federation.load_state_dict(checkpoint["state_dict"])
        except RuntimeError as error:
            raise StoreError(
                f"{folder}: the saved weights do not fit {settings.model.class_path} as it is now"
            ) from error
        return {"round": checkpoint["epoch"] + 1, **federation.evaluate()}
