"""Parsed data sets on disk. The cache only saves time: when it cannot be used, the source is read instead."""

import hashlib
import json
import os
import re
import stat
from collections.abc import Container, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
from filelock import FileLock

from fedqv.data.dataset import Dataset, Split, safe_name
from fedqv.data.source import Source

_VERSION = 2
"""Raise it when a reader's result or the file's layout changes."""

_FILE = re.compile(r"(?P<stem>[a-z0-9-]+-[0-9a-f]{12})\.(npz|part|npz\.lock)")
_USER = os.geteuid() if os.name == "posix" else None
"""None on Windows, where modes protect nothing."""
_PRIVATE = "private" if _USER is None else f"private-{_USER}"


def read_through(source: Source, fingerprint: str, shared: Path, personal: Path) -> Dataset:
    """The source's data set from the first folder that has it; otherwise read it, and save it in the first that can.

    Other users may have access to `shared`; `personal` is in the user's own cache folder.
    """
    name, stamp = f"{stem(source.cache_name or '', source.key)}.npz", f"{_VERSION}/{fingerprint}"
    folders = [shared, personal] if source.is_public or _USER is not None else [personal]
    folders = [folder if source.is_public else folder / _PRIVATE for folder in folders]
    for folder in folders:
        if (source.is_public or _is_private(folder)) and (dataset := _load(folder / name, stamp)):
            return dataset
    for folder in folders:
        with ExitStack() as stack:
            try:
                folder.mkdir(0o777 if source.is_public else 0o700, parents=True, exist_ok=True)
                if not source.is_public and not _is_private(folder):
                    continue
                stack.enter_context(FileLock(folder / f"{name}.lock"))
            except (OSError, NotImplementedError):
                continue
            # Another process may have parsed it while this one waited for the lock.
            if not (dataset := _load(folder / name, stamp)):
                dataset = source.read()
                _save(dataset, source, folder / name, stamp)
            return dataset
    return source.read()


def stem(cache_name: str, key: str) -> str:
    """A cache file's name, without its ending."""
    return f"{safe_name(cache_name)}-{hashlib.sha256(ascii(key).encode()).hexdigest()[:12]}"


def remove_stray_copies(folder: Path, public: Container[str]) -> None:
    """Delete this user's copies of data whose source is gone, and those that earlier releases left open to others.

    `public` holds the stems of the built-in data sets, the only ones that belong outside the private folder.
    """
    for file, its_stem in _files_in(folder):
        with suppress(OSError):
            if its_stem not in public and _USER in (None, file.lstat().st_uid):
                file.unlink()
    for file, _ in _files_in(folder / _PRIVATE) if _is_private(folder / _PRIVATE) else ():
        with suppress(Exception):  # A lock, a draft or a damaged file is no archive.
            with np.load(file) as saved:
                origin = Path(json.loads(saved["about"].item())["origin"])
            if not origin.exists():
                file.unlink()


def _files_in(folder: Path) -> Iterator[tuple[Path, str]]:
    with suppress(OSError):
        yield from [(file, match["stem"]) for file in folder.iterdir() if (match := _FILE.fullmatch(file.name))]


def _is_private(folder: Path) -> bool:
    """Someone else may have made it or opened it up, and some network drives ignore modes."""
    try:
        status = folder.lstat()
    except OSError:
        return False
    return stat.S_ISDIR(status.st_mode) and (_USER is None or (status.st_uid == _USER and not status.st_mode & 0o077))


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
                validation=splits.get("validation"),
                feature_names=tuple(about.get("feature_names", ())),
            )
    return None


def _save(dataset: Dataset, source: Source, path: Path, stamp: str) -> None:
    splits = {
        name: {field: array for field, array in split._asdict().items() if array is not None}
        for name, split in dataset.splits.items()
    }
    described = ("name", "class_names", "writers", "checksum", "remark", "feature_names")
    about = {key: getattr(dataset, key) for key in described}
    about.update(
        stamp=stamp, origin=str(source.files[0]), splits={name: list(fields) for name, fields in splits.items()}
    )
    arrays = {f"{name}_{field}": array for name, fields in splits.items() for field, array in fields.items()}
    partial, mode = path.with_suffix(".part"), 0o666 if source.is_public else 0o600
    try:
        with suppress(OSError):
            with open(partial, "wb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
                np.savez(file, about=json.dumps(about), mean=dataset.mean, std=dataset.std, **arrays)
            partial.replace(path)
    finally:
        with suppress(OSError):
            partial.unlink(missing_ok=True)
