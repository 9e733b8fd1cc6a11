"""From settings to a parsed data set, parsing as seldom as possible."""

import hashlib
import os
import time
from pathlib import Path

from platformdirs import user_cache_path

from fedqv.data import builtin, cache
from fedqv.data.dataset import Dataset
from fedqv.data.settings import DATASETS, DataSettings
from fedqv.data.source import reading
from fedqv.errors import DataError

_CLOCK_TICK_NS = 2 * 10**9
"""The coarsest file clock in use, FAT's."""

_loaded: dict[str, tuple[str, Dataset]] = {}


def load_dataset(settings: DataSettings) -> Dataset:
    """The data set that the settings name. While its files stay the same, a process gets the same object back."""
    user_cache = user_cache_path("fedqv", appauthor=False)
    root = Path(settings.root or os.environ.get("FEDQV_DATA") or user_cache).expanduser().absolute()
    built_in = settings.name in DATASETS
    if not built_in:
        raise DataError(f"data.name {settings.name!r}: only built-in data sets can be read so far")
    with reading(root, "a data folder", "check data.root"):
        source = builtin.locate(settings.name, root)
    fingerprint = _fingerprint(source.files, may_be_edited=not built_in)
    if source.key not in _loaded or _loaded[source.key][0] != fingerprint:
        folders = [root / "fedqv-cache", user_cache / "fedqv-cache"]
        dataset = cache.read_through(source, fingerprint, folders) if source.cache_name else source.read()
        _loaded[source.key] = fingerprint, dataset
    return _loaded[source.key][1]


def _fingerprint(files: list[Path], may_be_edited: bool) -> str:
    digest = hashlib.sha256()
    now = time.time_ns()
    for path in files:
        with reading(path, "a file"):
            status = path.stat()
            digest.update(ascii((str(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns)).encode())
            # A file this fresh could change again without its times moving.
            if may_be_edited and abs(now - status.st_mtime_ns) < _CLOCK_TICK_NS:
                with path.open("rb") as file:
                    digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
