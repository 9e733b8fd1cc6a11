"""A user's class: a torch Dataset of (x, y) or (x, y, party)."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch

from fedqv._internal.plugins.importing import import_user_module
from fedqv._internal.plugins.sources import user_modules
from fedqv.core.errors import DataError, FedQVError, suggest
from fedqv.core.randomness import seeded_torch, stream_key
from fedqv.data.dataset import Dataset
from fedqv.data.limits import check_size
from fedqv.data.readers.arrays import Arrays, to_dataset
from fedqv.data.readers.splits import ROLES
from fedqv.data.source import Source, short_message


def locate(class_path: str) -> Source:
    """The reader for a user's torch Dataset."""
    module_name, _, name = class_path.rpartition(".")
    try:
        module = import_user_module(f"data.name {class_path!r} is not a file", module_name)
    except FedQVError as error:
        raise DataError(str(error)) from error
    files = sorted(file for name, file in user_modules(module).items() if name != "__main__")
    if not callable(factory := getattr(module, name, None)):
        known = [key for key, value in vars(module).items() if inspect.isclass(value)]
        raise DataError(f"data.name: {module_name} has no class {name!r}; {suggest(name, known)}")
    # The class is its own version, because a notebook redefines it without changing any file.
    return Source(f"{class_path} in {files}", files, partial(_read, class_path, factory), None, version=factory)


@contextmanager
def _users_code(doing: str) -> Iterator[None]:
    """Name it in whatever it raises."""
    try:
        yield
    except FedQVError:
        raise
    except Exception as error:
        raise DataError(f"{doing} raised {type(error).__name__}: {short_message(error)}") from error


def _read(class_path: str, factory: Any) -> Dataset:
    with _users_code(f"data.name: {class_path}"), seeded_torch(stream_key(0, "dataset")):
        has_test = "train" in inspect.signature(factory).parameters
        splits = [factory(train=True), factory(train=False)] if has_test else [factory()]
        total = sum(map(len, splits))
        arrays = {role: _gather(split, class_path, total) for role, split in zip(ROLES, splits, strict=False)}
        return to_dataset(class_path.rpartition(".")[2], class_path, arrays)


def _gather(samples: Any, class_path: str, total: int) -> Arrays:
    items: list[list[np.ndarray]] = []
    for row in range(len(samples)):
        item = samples[row]
        if not isinstance(item, tuple | list) or len(item) not in (2, 3):
            raise DataError(f"{class_path}, sample {row}: return a tuple, (x, y) or (x, y, party)")
        # Copied, since a class may hand out the same buffer every time.
        items.append([np.array(_plain(part)) for part in item])
        shapes, expected = ([part.shape for part in parts] for parts in (items[-1], items[0]))
        if shapes != expected:
            raise DataError(f"{class_path}, sample {row} has shapes {shapes}, and sample 0 {expected}; make them alike")
        if row == 0:
            check_size(total * items[0][0].nbytes, class_path)
    if not items:
        raise DataError(f"{class_path} has no samples; check its __len__")
    return Arrays(*map(np.stack, zip(*items, strict=True)))


def _plain(part: Any) -> Any:
    if isinstance(part, torch.Tensor):
        return part.numpy(force=True)
    # A palette image would give its colours' numbers.
    return part.convert("RGB") if getattr(part, "mode", None) == "P" else part
