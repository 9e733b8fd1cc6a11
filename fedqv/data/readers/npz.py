"""NumPy's .npz archives."""

import zipfile
from pathlib import Path

import numpy as np

from fedqv.core.errors import DataError
from fedqv.data.dataset import Dataset
from fedqv.data.limits import check_size
from fedqv.data.readers.arrays import Arrays, to_dataset
from fedqv.data.source import reading

_NAMES = {"x": ("x", "images", "features"), "y": ("y", "labels"), "party": ("party", "parties")}


def read(path: Path) -> Dataset:
    """Arrays x, y and maybe party; or each of them twice, as in x_train and x_test."""
    with reading(path, "an .npz file", "save it with numpy.savez, from arrays of numbers or strings"):
        with zipfile.ZipFile(path) as archive:
            check_size(sum(member.file_size for member in archive.infolist()), f"{path}, unpacked,")
        with np.load(path, allow_pickle=False) as saved:
            plain, train, test = (_keys(saved.files, split) for split in ("", "train", "test"))
            splits = [keys for keys in (train or plain, test) if keys]
            if (train and plain) or not (train or plain) or any({"x", "y"} - set(keys) for keys in splits):
                raise DataError(
                    f"{path} holds {', '.join(saved.files) or 'nothing'}; "
                    "name the arrays x and y, or x_train, y_train, x_test and y_test"
                )
            arrays = [Arrays(**{role: saved[key] for role, key in keys.items()}) for keys in splits]
        return to_dataset(path.stem, path, arrays)


def _keys(stored: list[str], split: str) -> dict[str, str]:
    return {
        role: key
        for role, names in _NAMES.items()
        for name in reversed(names)
        for key in stored
        if key.lower() in ((f"{name}_{split}", f"{split}_{name}") if split else (name,))
    }
