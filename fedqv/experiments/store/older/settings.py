"""The settings of a stored run, with the meaning that its release gave them."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from fedqv.config.parse import parse_config
from fedqv.config.settings import Settings
from fedqv.core.errors import FedQVError
from fedqv.data import DATASETS, Dataset, DataSettings, load_dataset
from fedqv.data.settings import FirstReading, SecondReading
from fedqv.experiments.store.folder import RunFolder

# A run's config.yaml lacks the settings that came after its release.
_READING_WITHOUT = {"normalise": FirstReading, "category_columns": SecondReading}


def parse_stored(config: dict[str, Any]) -> Settings:
    """Settings under which a stored model is evaluated as it was, on its files as they were read."""
    if config.get("engine") == "stacked":  # It evaluated as this one does.
        config = config | {"engine": "lightning"}
    settings = parse_config(config)
    reading = next((each for key, each in _READING_WITHOUT.items() if key not in config["data"]), None)
    return replace(settings, data=reading(**vars(settings.data))) if reading else settings


def stored_dataset(run: RunFolder) -> Dataset | None:
    """The user's files behind a run whose manifest does not record its inputs. Nothing is downloaded or imported."""
    with suppress(FedQVError, KeyError, TypeError):
        data = DataSettings(**run.config["data"])
        if data.name not in DATASETS and Path(data.name).exists():
            dataset = load_dataset(data)
            return dataset if dataset.checksum == run.manifest["data_checksum"] else None
    return None
