"""What a model's inputs and outputs stand for, so that no run starts from weights that mean something else."""

import warnings
from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path

from fedqv.core.errors import ConfigError
from fedqv.data import Dataset
from fedqv.experiments.plan.recipe import digest
from fedqv.experiments.store.filenames import CHECKPOINT
from fedqv.experiments.store.folder import RunFolder
from fedqv.experiments.store.older.settings import stored_dataset

Meanings = dict[str, list[str]]


def meanings(dataset: Dataset) -> Meanings:
    """Its classes and a table's columns, in the model's order. A category may be private, and is given as a digest."""
    features = [name.partition("=") for name in dataset.feature_names]
    columns = [f"{column}=#{digest(category)[:6]}" if sign else column for column, sign, category in features]
    return {"classes": list(dataset.class_names), "columns": columns}


def refuse_other_meanings(init_from: str, dataset: Dataset) -> None:
    """Raise if it is the folder of a run on other classes or columns. A file of weights is taken as it is."""
    run = RunFolder(Path(init_from).expanduser())
    if run.status != "finished" or run.manifest.get("data_checksum") == dataset.checksum:
        return
    theirs = run.manifest.get("inputs")
    if not theirs and (stored := stored_dataset(run)) is not None:
        theirs = meanings(stored)
    if not theirs:
        warnings.warn(f"init_from: {run.path} had other data, whose classes and columns are unknown", stacklevel=1)
        return
    for what, ours in meanings(dataset).items():
        if ours and theirs[what] and ours != theirs[what]:
            raise ConfigError(
                f"init_from: {run.path} was trained on other {what}: {_difference(theirs[what], ours)}; "
                f"make them the same, or give its {CHECKPOINT} to take the weights all the same"
            )


def _difference(theirs: Sequence[str], ours: Sequence[str]) -> str:
    pairs = enumerate(zip_longest(theirs, ours), 1)
    place, pair = next((place, pair) for place, pair in pairs if pair[0] != pair[1])
    was, now = ("missing" if name is None else _spelt(name) for name in pair)
    if was == now:
        return f"number {place} is {was} in both, but not the same one"
    return f"number {place} was {was} and is now {now}" + ", as their order differs" * (sorted(theirs) == sorted(ours))


def _spelt(name: str) -> str:
    column, is_category, _ = name.partition("=#")
    return f"a category of {column!r}" if is_category else repr(name)
