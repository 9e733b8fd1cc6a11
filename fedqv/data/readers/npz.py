"""NumPy's .npz archives."""

import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from fedqv.core.errors import DataError
from fedqv.data.dataset import Dataset, remarked
from fedqv.data.limits import check_size
from fedqv.data.readers.arrays import Arrays, to_dataset
from fedqv.data.readers.splits import ROLES, Role
from fedqv.data.settings import DataSettings, SecondReading
from fedqv.data.source import reading

_NAMES = {"x": ("x", "images", "features"), "y": ("y", "labels"), "party": ("party", "parties")}


def read(path: Path, settings: DataSettings) -> Dataset:
    """Arrays x, y and maybe party; or each of them for every split, as in x_train, x_test and x_val."""
    with reading(path, "an .npz file", "save it with numpy.savez, from arrays of numbers or strings"):
        with zipfile.ZipFile(path) as archive:
            check_size(sum(member.file_size for member in archive.infolist()), f"{path}, unpacked,")
        with np.load(path, allow_pickle=False) as saved:
            splits = _splits(path, saved.files, isinstance(settings, SecondReading))
            arrays = {role: Arrays(**{kind: saved[key] for kind, key in keys.items()}) for role, keys in splits.items()}
            left_out = [key for key in saved.files if all(key not in keys.values() for keys in splits.values())]
        return remarked(to_dataset(path.stem, path, arrays), {"left out": left_out})


def _splits(path: Path, stored: list[str], as_before: bool) -> dict[Role, dict[str, str]]:
    """For each split that the file has, the names of its arrays."""
    spellings: Mapping[Role, Sequence[str]] = {"training": ["train"], "test": ["test"]} if as_before else ROLES
    splits = {role: keys for role, words in spellings.items() if (keys := _keys(stored, words))}
    if {"x", "y"} - set(splits.get("validation", ())):  # It is named as left out.
        splits.pop("validation", None)
    plain = _keys(stored, [""])
    if bool(plain) == ("training" in splits) or any(
        {"x", "y"} - set(keys) for keys in (*splits.values(), plain) if keys
    ):
        raise DataError(
            f"{path} holds {', '.join(stored) or 'nothing'}; "
            "name the arrays x and y, or x_train, y_train, x_test and y_test"
        )
    splits.setdefault("training", plain)
    return splits


def _keys(stored: list[str], words: Sequence[str]) -> dict[str, str]:
    return {
        kind: key
        for kind, names in _NAMES.items()
        for word in reversed(words)
        for name in reversed(names)
        for key in stored
        if key.lower() in ((f"{name}_{word}", f"{word}_{name}") if word else (name,))
    }
