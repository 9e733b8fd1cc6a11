"""Parsed data sets on disk. The cache only saves time: when it cannot be used, the source is read instead."""

import hashlib
import json
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
from filelock import FileLock

from fedqv.data.dataset import Dataset, Split, safe_name
from fedqv.data.source import Source

_VERSION = 2
"""Raise it when a reader's result or the file's layout changes."""


def read_through(source: Source, fingerprint: str, folders: list[Path]) -> Dataset:
    """The source's data set from the first folder that has it; otherwise read it, and save it in the first that can."""
    name = f"{safe_name(source.cache_name or '')}-{hashlib.sha256(ascii(source.key).encode()).hexdigest()[:12]}.npz"
    stamp = f"{_VERSION}/{fingerprint}"
    for folder in folders:
        if dataset := _load(folder / name, stamp):
            return dataset
    for folder in folders:
        with ExitStack() as stack:
            try:
                folder.mkdir(parents=True, exist_ok=True)
                stack.enter_context(FileLock(folder / f"{name}.lock"))
            except (OSError, NotImplementedError):
                continue
            # Another process may have parsed it while this one waited for the lock.
            if not (dataset := _load(folder / name, stamp)):
                dataset = source.read()
                _save(dataset, folder / name, stamp)
            return dataset
    return source.read()


def _load(path: Path, stamp: str) -> Dataset | None:
    # The zip format's CRC covers every array, so any damage raises something here.
    with suppress(Exception), path.open("rb") as file, np.load(file) as saved:
        about = json.loads(saved["about"].item())
        if about["stamp"] == stamp:
            splits = {
                split: Split(*(saved[f"{split}_{field}"] for field in fields))
                for split, fields in about["splits"].items()
            }
            return Dataset(
                name=about["name"],
                train=splits["train"],
                test=splits.get("test"),
                class_names=tuple(about["class_names"]),
                writers=tuple(about["writers"]),
                mean=saved["mean"],
                std=saved["std"],
                checksum=about["checksum"],
                remark=about["remark"],
            )
    return None


def _save(dataset: Dataset, path: Path, stamp: str) -> None:
    splits = {
        name: {field: array for field, array in split._asdict().items() if array is not None}
        for name, split in (("train", dataset.train), ("test", dataset.test))
        if split is not None
    }
    about = {key: getattr(dataset, key) for key in ("name", "class_names", "writers", "checksum", "remark")}
    about.update(stamp=stamp, splits={name: list(fields) for name, fields in splits.items()})
    arrays = {f"{name}_{field}": array for name, fields in splits.items() for field, array in fields.items()}
    partial = path.with_suffix(".part")
    try:
        with suppress(OSError):
            with partial.open("wb") as file:
                np.savez(file, about=json.dumps(about), mean=dataset.mean, std=dataset.std, **arrays)
            partial.replace(path)
    finally:
        with suppress(OSError):
            partial.unlink(missing_ok=True)
