"""Evaluating the model that a run saved."""

import warnings
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from fedqv._internal.user_code.importing import forbidding_code_in
from fedqv.config.factories import Factory
from fedqv.config.parse import parse_config
from fedqv.config.parts import PYTHON_OBJECT
from fedqv.core.errors import DataError, StoreError, require
from fedqv.data import load_dataset
from fedqv.experiments import store
from fedqv.experiments.runner import one_thread
from fedqv.experiments.survey import engine_for
from fedqv.federation.assembly import build_federation
from fedqv.federation.callbacks.checkpoints import read_checkpoint
from fedqv.federation.rows import Row

# The aggregator and the callbacks play no part in evaluation, so their code need not be at hand.
_NEEDED = ("seed", "data", "model", "local", "attack", "engine")
_IF_TRUSTED = "if you trust it, add --trust"


def evaluate_saved(folder: Path, data_root: str | None = None, trust: bool = False) -> Row:
    """The figures of the model in a run's checkpoint. The folder may be a stranger's, unless `trust` is set."""
    with nullcontext() if trust else forbidding_code_in(folder, _IF_TRUSTED):
        return _evaluate(folder, data_root, trust)


def _evaluate(folder: Path, data_root: str | None, trust: bool) -> Row:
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
    calls_function = any(issubclass(part.cls, Factory) for part in (*settings.model.parts, *settings.attack.parts))
    require(
        trust or not calls_function, f"{folder} makes its model by calling {settings.model.class_path}; {_IF_TRUSTED}"
    )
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
